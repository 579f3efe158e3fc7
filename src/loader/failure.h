// Errors that carry a status for the C interface, and reads of a file's lists that check their
// index.
#pragma once

#include <flatbuffers/flatbuffers.h>

#include "support/error.h"
#include "wick/runtime.h"

namespace wick::loader {

class Failure : public Error {
 public:
  template <typename... Parts>
  explicit Failure(wick_status code, const Parts&... parts)
      : Error(text("wick: ", parts...)), status(code) {}

  wick_status status;
};

/// For what the checksums let pass, which only a faulty writer can have made.
inline void require_sound(bool holds, const char* what) {
  if (!holds) throw Failure(WICK_BAD_FILE, "the file is malformed: ", what);
}

/// An empty list is left out of a file.
template <typename Item>
const flatbuffers::Vector<Item>& list(const flatbuffers::Vector<Item>* items) {
  static constexpr flatbuffers::uoffset_t kNone = 0;
  return items != nullptr ? *items : *reinterpret_cast<const flatbuffers::Vector<Item>*>(&kNone);
}

template <typename Item>
const auto& item(const flatbuffers::Vector<Item>* items, uint64_t index) {
  require_sound(index < list(items).size(), "an index is past the end of its list");
  return *items->Get(static_cast<flatbuffers::uoffset_t>(index));
}

}  // namespace wick::loader
