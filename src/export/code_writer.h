// Turns schedules into a file's programs and machine code, for one processor.
#pragma once

#include "cpu/kernels/launch.h"
#include "cpu/schedule/schedule.h"
#include "export/source.h"
#include "export/symbols.h"
#include "runtime/team.h"

namespace wick::exporting {

class CodeWriter {
 public:
  /// The code is for `processor`, and is shaped for the target.
  CodeWriter(const Source& source, const Target& target, const jit::Processor& processor)
      : source_(source), target_(target), processor_(processor) {}

  struct Written {
    std::unique_ptr<format::ProgramT> program;
    /// At the sizes at hand.
    double cycles = 0;
    double operations = 0;
  };
  /// It has a plan for each of the teams. Its derived buffers have the schedule's numbers for their
  /// recipes, and its stored ones those of the source's weights. With no `replay`, the schedule's
  /// extents are the symbols'.
  Written write(const Schedule& schedule, const Words& replay, Symbols& symbols,
                const std::vector<int>& teams, bool sizes_vary);

  /// Compiles all the kernels that the programs call.
  void link_into(format::CodeT& code, Team& team) const;

 private:
  class ProgramWriter;

  uint32_t kernel_for(const kernels::Launch& launch);

  const Source& source_;
  Target target_;
  jit::Processor processor_;
  std::map<Words, uint32_t> numbers_;  // By key.
  std::vector<loops::Kernel> kernels_;
};

}  // namespace wick::exporting
