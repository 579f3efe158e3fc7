#include "loader/numbers.h"

#include <algorithm>
#include <limits>

#include "loader/failure.h"

namespace wick::loader {

using format::Operation;

int64_t apply(Operation operation, int64_t a, int64_t b) {
  if (operation == Operation::Smaller) return std::min(a, b);
  if (operation == Operation::Larger) return std::max(a, b);
  if (b == 0) return 0;
  return a / b - (operation == Operation::FloorDivide && a % b != 0 && (a < 0) != (b < 0));
}

Numbers::Numbers(std::span<const format::Number> numbers, const Words& sizes) {
  values_.reserve(numbers.size());
  for (const format::Number& number : numbers) {
    const Operation operation = number.operation();
    require_sound(operation <= Operation::MAX, "a number has an unknown operation");
    int64_t value = number.a();
    if (operation == Operation::Size) {
      require_sound(static_cast<uint64_t>(value) < sizes.size(), "a size does not exist");
      value = sizes[value];
    } else if (operation != Operation::Constant) {
      const int64_t a = (*this)[number.a()];
      const int64_t b = (*this)[number.b()];
      bool overflows = a == std::numeric_limits<int64_t>::min();
      if (operation == Operation::Add) overflows = __builtin_add_overflow(a, b, &value);
      if (operation == Operation::Multiply) overflows = __builtin_mul_overflow(a, b, &value);
      if (overflows) throw Failure(WICK_BAD_TENSOR, "these sizes are too large for the model");
      if (operation > Operation::Multiply) value = apply(operation, a, b);
    }
    values_.push_back(value);
  }
}

Numbers::Numbers(const format::Model& model, const Words& sizes)
    : Numbers({reinterpret_cast<const format::Number*>(list(model.numbers()).Data()),
               list(model.numbers()).size()},
              sizes) {}

int64_t Numbers::operator[](uint64_t number) const {
  require_sound(number < values_.size(), "a number does not exist");
  return values_[number];
}

Words Numbers::operator[](const flatbuffers::Vector<uint32_t>* numbers) const {
  Words values;
  values.reserve(list(numbers).size());
  for (const uint32_t number : list(numbers)) values.push_back((*this)[number]);
  return values;
}

}  // namespace wick::loader
