#include "device/remote_run.h"

#include "device/metrics.h"

namespace wick {

bool run_remotely(Runner& runner, const Executable& executable, const DeviceTrace& trace) {
  using Role = Port::Role;
  const Interface& interface = executable.interface();
  Run run(runner, executable, trace);
  std::vector<Residence> residences(interface.buffers);
  try {
    for (const Port& port : interface.ports) {
      Residence& residence = residences[port.buffer];
      run.buffers().addresses[port.buffer] = &residence;
      if (port.role == Role::Parameters) run.bind(port);
      if (port.role != Role::Existing) continue;
      residence = trace.storage(port.number).residence();
      residence.start = trace.start_of(port.number);
    }
  } catch (...) {
    return run.deliver({.error = std::current_exception()});
  }
  const Outcome outcome = run.compute();
  for (const Port& port : interface.ports) {
    if (port.role == Role::Parameters) continue;
    Storage& storage = trace.storage(port.number);
    if (outcome.is_complete && port.first_write != kNoStep) {
      storage.overwrite(std::move(residences[port.buffer]));
    } else if (port.role == Role::Existing) {
      storage.keep_copies(std::move(residences[port.buffer]));
    }
  }
  if (!outcome.is_complete) return run.deliver(outcome);
  metrics().kernel_launches += outcome.kernel_launches;
  return true;
}

}  // namespace wick
