#include "export/source.h"

#include "loader/numbers.h"
#include "support/error.h"

namespace wick::exporting {

Words Source::example() const {
  Words sizes;
  for (const auto& size : model.sizes) sizes.push_back(size->example);
  return sizes;
}

bool Source::allows(const Words& sizes) const {
  const loader::Numbers numbers(model.numbers, sizes);
  return std::ranges::all_of(
      model.conditions, [&](const auto& condition) { return numbers[condition->number] != 0; });
}

std::string Source::describe(const Words& sizes) const {
  std::vector<std::string> parts;
  for (const int64_t size : sizes)
    parts.push_back(text(model.sizes[parts.size()]->name, " = ", size));
  return join(parts);
}

}  // namespace wick::exporting
