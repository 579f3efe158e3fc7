// Runs executables on the storages of a trace.
#pragma once

#include "backend/backend.h"
#include "device/device_trace.h"
#include "device/host.h"

namespace wick {

/// Use it under the device lock. Threads may be in `run` at once, if neither writes a storage that
/// the other uses.
class Runner {
 public:
  Runner(Host& host, Backend& backend)
      : host_(host), backend_(backend), accelerator_(dynamic_cast<RemoteBackend*>(&backend)) {}

  Host& host() const { return host_; }
  Backend& backend() const { return backend_; }
  /// The back end, or null if that computes in the host's memory.
  RemoteBackend* accelerator() const { return accelerator_; }

  /// Returns false if it failed. Each storage is then as it was, or else holds the error. If it
  /// throws, any that the trace writes may be half written.
  [[nodiscard]] bool run(const Executable& executable, const DeviceTrace& trace);

  /// Gives the arenas that are not in use, and all idle blocks, back to the system.
  void release_spare_memory();

 private:
  friend class Run;

  Host& host_;
  Backend& backend_;
  RemoteBackend* accelerator_;
  // These keep their capacity, so that a run allocates only its outputs. There are as many
  // contexts, and so arenas, as runs have been under way at once.
  std::vector<std::unique_ptr<Context>> spare_contexts_;
  std::vector<Buffers> spare_buffers_;
  Words versions_;
  /// The threads that are in a run of their own.
  int callers_ = 0;
};

/// A run has three parts. It binds the ports to storages, computes, and delivers the results. Only
/// the first and the last touch the device's state, and hold its lock.
class Run {
 public:
  Run(Runner& runner, const Executable& executable, const DeviceTrace& trace);
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  /// A kept port may need its recipe to run, without the lock.
  void bind(const Port& port);
  /// A recipe's result, or null if it would have to run.
  Memory find_kept(const Executable& recipe);
  Outcome compute();
  /// As `Runner::run` returns.
  bool deliver(const Outcome& outcome);

  // For a caller that binds or computes in its own way.
  Buffers& buffers() { return buffers_; }
  Context& context();

 private:
  Storage::Derived& entry_for(const Executable& recipe) const;
  const Words& versions_for(const Executable& recipe) const;
  Memory kept(const Executable& recipe);
  /// Of those that are due after that recipe.
  void free_originals(int after);
  void give_back_context();

  Runner& runner_;
  const Executable& executable_;
  const DeviceTrace& trace_;
  Buffers buffers_;
  std::unique_ptr<Context> context_;
  /// What this run has packed, while its storages still have their own memory, and its bytes in
  /// all.
  std::vector<std::pair<const Original*, Memory>> packed_;
  int64_t packed_bytes_ = 0;
};

/// Names the framework and the CPU's back end. Call it once, before anything is recorded.
void install_runner(Host& host, std::unique_ptr<Backend> backend);
/// Moves the device there. Call it at most once, and before there is any storage.
void install_accelerator(std::unique_ptr<RemoteBackend> backend);
/// It needs no lock.
bool has_accelerator();

// All threads share these two, which are one unless there is an accelerator. Call them under the
// device lock.
Runner& device_runner();
/// For work on the framework's own tensors.
Runner& cpu_runner();

}  // namespace wick
