// With WICK_DUMP=folder, each stage of each compilation is written there. docs/inspecting.md lists
// the files.
#pragma once

#include <filesystem>
#include <string_view>

#include "cpu/plan/plan.h"
#include "support/error.h"

namespace wick {

/// One program's folder. It does nothing unless WICK_DUMP is set.
class Dump {
 public:
  Dump() = default;
  /// Makes the folder and writes the trace.
  explicit Dump(const Trace& trace);

  template <typename Printable>
  void write(std::string_view stage, const Printable& contents) {
    if (!folder_.empty()) write_stage(stage, text(contents));
  }

  /// Writes the memory plan, the kernels and the page. That ends the dump, so later plans of the
  /// program are left out.
  void finish(const Trace& trace, const Plan& plan, const Words& replay,
              const kernels::Machine& machine);

 private:
  void write_stage(std::string_view stage, const std::string& contents);

  std::filesystem::path folder_;
  std::vector<std::string> stages_;  // Their files' names.
};

}  // namespace wick
