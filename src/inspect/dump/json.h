// Just enough to write JSON. Each function gives the text of one value.
#pragma once

#include <iomanip>
#include <vector>

#include "support/error.h"

namespace wick::dump::json {

/// It escapes `<` as well, so that no text can end the script element that holds it.
inline std::string string(std::string_view characters) {
  std::string result = "\"";
  for (const unsigned char letter : characters) {
    if (letter < ' ' || letter == '"' || letter == '\\' || letter == '<') {
      result += text("\\u", std::hex, std::setfill('0'), std::setw(4), int{letter});
    } else {
      result += static_cast<char>(letter);
    }
  }
  return result + '"';
}

template <typename Range, typename Convert>
std::string array(const Range& items, const Convert& convert) {
  std::vector<std::string> values;
  values.reserve(items.size());
  for (const auto& item : items) values.push_back(convert(item));
  return '[' + join(values, ",") + ']';
}

inline std::string object(std::initializer_list<std::pair<const char*, std::string>> fields) {
  std::vector<std::string> members;
  for (const auto& [name, value] : fields) members.push_back(string(name) + ':' + value);
  return '{' + join(members, ",") + '}';
}

}  // namespace wick::dump::json
