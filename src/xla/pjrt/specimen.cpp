#include "xla/pjrt/specimen.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <iterator>
#include <limits>
#include <random>

#include "support/error.h"
#include "support/words.h"

namespace wick::xla {
namespace {

// A prime, so that the elements of a sample fall in all the columns of a matrix.
constexpr int64_t kSampleLength = 251;
constexpr int64_t kLongestArray = int64_t{1} << 40;
constexpr std::string_view kHexDigits = "0123456789abcdef";

/// Integers are often indices or scalars, whose order matters.
int64_t sample_length(const Array& array) {
  return std::min(array.length, is_float(array.dtype) ? kSampleLength : 64 * kSampleLength);
}

template <typename Number>
double load(const char* bytes) {
  Number number;
  std::memcpy(&number, bytes, sizeof number);
  return static_cast<double>(number);
}

double from_half(const char* bytes, int mantissa_bits) {
  const int bits = static_cast<int>(load<uint16_t>(bytes));
  const int highest = (1 << (15 - mantissa_bits)) - 1;
  const int exponent = (bits >> mantissa_bits) & highest;
  const double fraction = std::ldexp(bits & ((1 << mantissa_bits) - 1), -mantissa_bits);
  const double magnitude = exponent == highest ? (fraction == 0 ? INFINITY : NAN)
                                               : std::ldexp(fraction + (exponent > 0),
                                                            std::max(exponent, 1) - highest / 2);
  return bits >> 15 ? -magnitude : magnitude;
}

double number_at(const char* bytes, DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::I8: return load<int8_t>(bytes);
    case DType::I16: return load<int16_t>(bytes);
    case DType::I32: return load<int32_t>(bytes);
    case DType::I64: return load<int64_t>(bytes);
    case DType::F16: return from_half(bytes, 10);
    case DType::BF16: return from_half(bytes, 7);
    case DType::F32: return load<float>(bytes);
    case DType::F64: return load<double>(bytes);
    default: return load<uint8_t>(bytes);
  }
  // clang-format on
}

void write_line(std::ostream& out, const char* role, const Array& array, int heir,
                const Sample& sample) {
  out << "// " << role << ' ' << array.dtype << ' ' << array.length << ' ' << heir << ' ';
  for (const unsigned char byte : sample) out << kHexDigits[byte >> 4] << kHexDigits[byte & 15];
  out << '\n';
}

struct Line {
  Line(std::istream& in, int number) {
    std::string type;
    std::string digits;
    const bool has_fields = bool(in >> type >> array.length >> heir);
    in >> digits;
    const auto known = std::ranges::find(kDTypeNames, type);
    if (!has_fields || known == kDTypeNames.end() || array.length < 0 ||
        array.length > kLongestArray)
      fail("line ", number, ": expected a dtype, a length and an heir");
    array.dtype = static_cast<DType>(known - kDTypeNames.begin());
    const int64_t bytes = sample_length(array) * size_of(array.dtype);
    if (std::ssize(digits) != 2 * bytes || digits.find_first_not_of(kHexDigits) != digits.npos)
      fail("line ", number, ": expected ", 2 * bytes, " hexadecimal digits");
    for (size_t i = 0; i < digits.size(); i += 2)
      sample += static_cast<char>(kHexDigits.find(digits[i]) << 4 | kHexDigits.find(digits[i + 1]));
  }

  Array array;
  int heir = -1;
  Sample sample;
};

}  // namespace

Sample sample_of(const Buffer& buffer) {
  const Array& array = buffer.array();
  std::string whole(array.bytes(), 0);
  buffer.copy_to(whole.data());
  const int64_t length = sample_length(array);
  const int size = size_of(array.dtype);
  Sample sample;
  for (int64_t i = 0; i < length; ++i) sample.append(whole, i * array.length / length * size, size);
  return sample;
}

double relative_distance(const Sample& got, const Sample& want, DType dtype) {
  double distance = 0;
  double length = 0;
  for (size_t at = 0; at < want.size(); at += size_of(dtype)) {
    const double ours = number_at(&got[at], dtype);
    const double theirs = number_at(&want[at], dtype);
    if (std::isfinite(theirs)) length = std::hypot(length, theirs);
    if (ours == theirs || (std::isnan(ours) && std::isnan(theirs))) continue;
    if (!std::isfinite(ours - theirs)) return INFINITY;
    distance = std::hypot(distance, ours - theirs);
  }
  return distance == 0 ? 0 : distance / length;
}

Specimen Specimen::take(Client& client, const Module& module, const Loaded& executable,
                        const std::vector<BufferPointer>& arguments) {
  Specimen specimen{module};
  for (const BufferPointer& argument : arguments)
    specimen.arguments.push_back(sample_of(*argument));
  for (const BufferPointer& result :
       client.launch(module, executable, specimen.make_arguments(client)))
    specimen.results.push_back(sample_of(*result));
  return specimen;
}

Specimen Specimen::read(std::istream& in) {
  Specimen specimen;
  Module& module = specimen.module;
  std::string line;
  for (int number = 1; in.peek() == '/' && std::getline(in, line); ++number) {
    std::istringstream words(line);
    std::string role;
    words >> role >> role;
    if (role != "argument" && role != "result")
      fail("line ", number, ": expected an argument or a result");
    auto [array, heir, sample] = Line(words, number);
    if (role == "argument") {
      module.arguments.push_back({array, heir});
    } else {
      module.results.push_back(array);
    }
    (role == "argument" ? specimen.arguments : specimen.results).push_back(std::move(sample));
  }
  if (module.results.empty()) fail("it lists no results; WICK_SPECIMENS writes files that do");
  for (const auto& [array, heir] : module.arguments) {
    if (heir >= count(module.results) || (heir >= 0 && module.results[heir] != array))
      fail("result ", heir, " cannot be the heir of an argument");
  }
  module.text.assign(std::istreambuf_iterator<char>(in), {});
  return specimen;
}

std::vector<BufferPointer> Specimen::make_arguments(const Client& client) const {
  std::mt19937_64 random;
  std::vector<BufferPointer> buffers;
  for (int i = 0; i < count(arguments); ++i) {
    const Array& array = module.arguments[i].array;
    const int size = size_of(array.dtype);
    std::string whole = arguments[i];
    whole.resize(array.bytes());
    for (size_t at = arguments[i].size(); at < whole.size(); at += size)
      std::memcpy(&whole[at], &arguments[i][random() % sample_length(array) * size], size);
    buffers.push_back(client.upload(whole.data(), array));
  }
  return buffers;
}

std::ostream& operator<<(std::ostream& out, const Specimen& specimen) {
  const Module& module = specimen.module;
  for (int i = 0; i < count(module.arguments); ++i) {
    const auto& [array, heir] = module.arguments[i];
    write_line(out, "argument", array, heir, specimen.arguments[i]);
  }
  for (int i = 0; i < count(module.results); ++i)
    write_line(out, "result", module.results[i], -1, specimen.results[i]);
  return out << module.text;
}

}  // namespace wick::xla
