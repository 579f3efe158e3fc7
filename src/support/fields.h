// Goes through the fields of a plain struct, so that nobody has to list them a second time.
#pragma once

#include <ranges>
#include <type_traits>

#include "support/words.h"

namespace wick {
namespace fields {

struct Any {
  template <typename Field>
  operator Field() const;  // NOLINT(google-explicit-constructor)
};

/// The most initialisers that the struct takes.
template <typename Struct, typename... Given>
constexpr int count_of() {
  if constexpr (requires { Struct{Given()..., Any()}; }) {
    return count_of<Struct, Given..., Any>();
  } else {
    return sizeof...(Given);
  }
}

}  // namespace fields

/// In the order of their declarations.
template <typename Struct, typename Visit>
void for_each_field(Struct& object, const Visit& visit) {
  constexpr int kCount = fields::count_of<std::remove_const_t<Struct>>();
  static_assert(kCount >= 1 && kCount <= 16, "group some of the fields in a struct of their own");
  const auto visit_all = [&](auto&... each) { (visit(each), ...); };
#define WICK_FIELDS(number, ...)      \
  if constexpr (kCount == (number)) { \
    auto& [__VA_ARGS__] = object;     \
    visit_all(__VA_ARGS__);           \
  }
  WICK_FIELDS(1, a)
  WICK_FIELDS(2, a, b)
  WICK_FIELDS(3, a, b, c)
  WICK_FIELDS(4, a, b, c, d)
  WICK_FIELDS(5, a, b, c, d, e)
  WICK_FIELDS(6, a, b, c, d, e, f)
  WICK_FIELDS(7, a, b, c, d, e, f, g)
  WICK_FIELDS(8, a, b, c, d, e, f, g, h)
  WICK_FIELDS(9, a, b, c, d, e, f, g, h, i)
  WICK_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  WICK_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  WICK_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  WICK_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  WICK_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  WICK_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  WICK_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef WICK_FIELDS
}

/// Takes numbers, enumerators, and lists and structs of them apart. The two may be the same.
template <typename Item, typename Number>
void flatten(const Item& item, std::vector<Number>& numbers, Words& lengths) {
  if constexpr (std::is_same_v<Item, Number>) {
    numbers.push_back(item);
  } else if constexpr (std::is_integral_v<Item> || std::is_enum_v<Item>) {
    numbers.push_back(static_cast<int64_t>(item));
  } else if constexpr (std::ranges::range<Item>) {
    lengths.push_back(count(item));
    for (const auto& element : item) flatten(element, numbers, lengths);
  } else {
    for_each_field(item, [&](const auto& field) { flatten(field, numbers, lengths); });
  }
}

}  // namespace wick
