// The processors that a file can have code for.
#pragma once

#include <string>
#include <vector>

#include "cpu/model/target.h"

namespace wick::exporting {

struct Variant {
  /// An instruction set, and what adds to it, as in `avx512+vnni`.
  std::string name;
  /// As `processor_has` knows them.
  std::vector<std::string> features;
  Target target;
};

/// The best first. A plain instruction set comes with those of its additions that the model's types
/// can use. No names mean all of the host's architecture.
std::vector<Variant> variants_named(const std::vector<std::string>& names, const Target& host,
                                    bool has_bytes, bool has_bfloat16);

}  // namespace wick::exporting
