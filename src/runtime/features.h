// What this machine's processor can do.
#pragma once

#include <string_view>

namespace wick {

/// The instruction sets are `sse2`, `avx2`, `avx512` and `neon`, and what adds to them is `vnni`,
/// `bf16` and `dotprod`. `amd` names the maker. For any other name the answer is no.
bool processor_has(std::string_view feature);

/// What WICK_ISA names, or nothing.
std::string_view isa_cap();

}  // namespace wick
