// All that a run scribbles on. Threads that each have a context may run one image at once.
#pragma once

#include "runtime/buffers.h"
#include "runtime/gate.h"
#include "runtime/job_board.h"
#include "runtime/team.h"

namespace wick {

/// The framework's side of a library call.
class Library {
 public:
  virtual ~Library() = default;

  /// What the call overwrites of one of its `writes`.
  virtual std::vector<Footprint> footprints(const LibraryCall& call, const Binding& write) = 0;
  /// Makes the call, and gives `buffers` its results.
  virtual void call(const LibraryCall& call, Buffers& buffers) = 0;
};

/// It is called on the thread that runs the program, within the team, and must not throw. While it
/// looks on, kernels run one after another.
class KernelObserver {
 public:
  virtual ~KernelObserver() = default;

  /// The kernel before it, if any, has ended.
  virtual void start(const KernelCall& call) = 0;
  /// The last kernel of a phase has ended.
  virtual void stop() = 0;
};

/// One thread uses it at a time, for any images.
class Context {
 public:
  explicit Context(Team& threads) : team(&threads) {}

  /// Makes room for the image's temporaries and workspaces, and gives the start of the former. The
  /// arena grows to the largest request.
  char* reserve(const Image& image);
  void release_arena();

  /// For a phase of the image that was last reserved for.
  void run_kernels(const Phase& phase, int first_step, void* const* buffers);

  // These may change between runs.
  Team* team;
  /// An image without library calls needs none.
  Library* library = nullptr;
  KernelObserver* observer = nullptr;
  Gate* gate = nullptr;

 private:
  void share_out(const Phase& phase, int first_step, void* const* buffers);
  void call(const KernelCall& kernel, void* const* buffers, int64_t begin, int64_t end,
            int thread) const;
  bool may_run(int step) const { return gate == nullptr || gate->wait_for(step); }

  int threads_ = 1;  // Those that have a workspace.
  Memory arena_;
  int64_t arena_bytes_ = -1;
  char* workspaces_ = nullptr;
  int64_t workspace_bytes_ = 0;
  JobBoard board_;
};

}  // namespace wick
