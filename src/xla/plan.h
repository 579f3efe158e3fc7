// A program for an accelerator: its launches, and the library calls between them.
#pragma once

#include "backend/backend.h"
#include "xla/accelerator.h"
#include "xla/hlo/printer.h"
#include "xla/stages.h"

namespace wick::xla {

struct Launch : Wiring {
  KernelPointer kernel;
};

struct Step {
  std::optional<Launch> launch;
  std::optional<HostCall> then;
  /// The cells that nothing needs afterwards.
  std::vector<int> expired;
};

/// A port's buffer has the number of its storage, and its address is a `Residence`.
class Plan final : public Executable {
 public:
  /// The graph has been through `xla_passes`.
  Plan(Accelerator& device, const Graph& graph, Precision precision, const StageLog& log);

  const Interface& interface() const override { return interface_; }
  Outcome run(Buffers& buffers, Context& context) const override;

  Accelerator& accelerator;
  std::vector<Step> steps;
  std::vector<Array> cells;
  std::vector<Binding> adopted;

 private:
  void declare_ports(const Graph& graph);
  void find_last_uses();

  Interface interface_;
};

}  // namespace wick::xla
