// Compiles a model for several processors, and writes it as one file.
#pragma once

#include "export/source.h"
#include "export/variants.h"
#include "runtime/team.h"

namespace wick::exporting {

struct Settings {
  std::vector<Variant> variants;
  /// It runs the recipes whose results are stored.
  jit::Processor host;
  /// If so, the file has the variants' programs with machine code for the host. They can then be
  /// checked where the real ones cannot run.
  bool is_rehearsal = false;
  /// As in `StorageFacts`.
  bool may_assume = true;
};

/// The team compiles, and the programs suit its size best. A failure to write is a `system_error`.
void export_model(const Source& source, const Settings& settings, const std::string& path,
                  Team& team);

}  // namespace wick::exporting
