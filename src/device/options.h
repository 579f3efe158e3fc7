// The user's settings. Those in force at a call apply to it, however much later it runs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wick {

enum class Numerics : uint8_t { Fast, Exact };
enum class CompileMode : uint8_t { Auto, Always, Never };
enum class ConvolutionMode : uint8_t { Auto, Direct };

/// These throw an Error that lists the valid names.
Numerics parse_numerics(std::string_view name);
CompileMode parse_compile_mode(std::string_view name);
ConvolutionMode parse_convolution_mode(std::string_view name);

/// Whether a step that repeats may start while it is being recorded. It bears on no result.
enum class OverlapMode : uint8_t { Auto, Always, Never };
/// From WICK_OVERLAP.
OverlapMode overlap_mode();

struct Options {
  Numerics numerics = Numerics::Fast;
  CompileMode compile = CompileMode::Auto;
  ConvolutionMode convolution = ConvolutionMode::Auto;
  /// Operators to generate even in exact numerics, as `name` or `name.overload`.
  std::vector<std::string> decompose;

  bool decomposes(std::string_view qualified_name) const;
};

struct OptionChanges {
  std::optional<Numerics> numerics;
  std::optional<CompileMode> compile;
  std::optional<ConvolutionMode> convolution;
  std::optional<std::vector<std::string>> decompose;
};

/// The process's options under this thread's changes. It lasts until the thread's next call.
const Options& current_options();
void set_process_options(const OptionChanges& changes);
void push_thread_options(OptionChanges changes);
void pop_thread_options();

}  // namespace wick
