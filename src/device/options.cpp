#include "device/options.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>

#include "support/environment.h"
#include "support/error.h"

namespace wick {
namespace {

template <typename Enum, size_t size>
Enum parse(std::string_view name, const char* what,
           const std::array<std::string_view, size>& names) {
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end())
    fail(what, " must be one of '", join(names, "', '"), "', not '", name, "'");
  return static_cast<Enum>(found - names.begin());
}

void apply(const OptionChanges& changes, Options& options) {
  if (changes.numerics) options.numerics = *changes.numerics;
  if (changes.compile) options.compile = *changes.compile;
  if (changes.convolution) options.convolution = *changes.convolution;
  if (changes.decompose) options.decompose = *changes.decompose;
}

struct ProcessOptions {
  ProcessOptions() {
    if (const auto name = environment("WICK_NUMERICS"); !name.empty())
      options.numerics = parse_numerics(name);
    if (const auto name = environment("WICK_COMPILE"); !name.empty())
      options.compile = parse_compile_mode(name);
    if (const auto name = environment("WICK_CONVOLUTION"); !name.empty())
      options.convolution = parse_convolution_mode(name);
    if (const auto name = environment("WICK_OVERLAP"); !name.empty())
      overlap = parse<OverlapMode, 3>(name, "WICK_OVERLAP", {"auto", "always", "never"});
  }

  OverlapMode overlap = OverlapMode::Auto;
  std::mutex mutex;
  Options options;
  std::atomic<int64_t> generation = 0;
};

ProcessOptions& process() {
  static auto* options = new ProcessOptions;
  return *options;
}

struct ThreadOptions {
  std::vector<OptionChanges> changes;
  Options merged;
  int64_t generation = -1;  // Of the process's options, when they were merged.
};

thread_local ThreadOptions thread;

}  // namespace

Numerics parse_numerics(std::string_view name) {
  return parse<Numerics, 2>(name, "numerics (WICK_NUMERICS)", {"fast", "exact"});
}

CompileMode parse_compile_mode(std::string_view name) {
  return parse<CompileMode, 3>(name, "compile (WICK_COMPILE)", {"auto", "always", "never"});
}

ConvolutionMode parse_convolution_mode(std::string_view name) {
  return parse<ConvolutionMode, 2>(name, "convolution (WICK_CONVOLUTION)", {"auto", "direct"});
}

OverlapMode overlap_mode() { return process().overlap; }

bool Options::decomposes(std::string_view qualified_name) const {
  const std::string_view overload = qualified_name.substr(qualified_name.rfind(':') + 1);
  return std::any_of(decompose.begin(), decompose.end(), [&](std::string_view name) {
    return name == overload || name == overload.substr(0, overload.find('.'));
  });
}

const Options& current_options() {
  if (thread.generation != process().generation) {
    const std::lock_guard lock(process().mutex);
    thread.generation = process().generation;
    thread.merged = process().options;
    for (const OptionChanges& changes : thread.changes) apply(changes, thread.merged);
  }
  return thread.merged;
}

void set_process_options(const OptionChanges& changes) {
  const std::lock_guard lock(process().mutex);
  apply(changes, process().options);
  ++process().generation;
}

void push_thread_options(OptionChanges changes) {
  thread.changes.push_back(std::move(changes));
  thread.generation = -1;
}

void pop_thread_options() {
  if (thread.changes.empty()) fail("an options block must end on the thread that it began on");
  thread.changes.pop_back();
  thread.generation = -1;
}

}  // namespace wick
