// All that the device knows of whatever computes for it.
//
// A graph becomes a program, and a program at given extents becomes an executable. Threads may use
// a back end, a program or an executable at once.
#pragma once

#include "passes/passes.h"
#include "runtime/run.h"

namespace wick {

/// What the trace knows of each storage. A list may end early, which means false.
struct StorageFacts {
  /// It has other contents in each run, so nothing is kept of it.
  std::vector<bool> changing;
  std::vector<bool> may_be_private;
  /// Whether the program may rely on likely values, such as zero points of 0, if it checks them.
  bool may_assume = true;
};

/// An output that is left in the private layout, and its rows and columns in eager's.
struct PrivateOutput {
  int storage = 0;
  int64_t rows = 0;
  int64_t columns = 0;
};

/// A storage that a recipe's result holds in another form, and whose own memory can therefore go.
struct Original {
  static constexpr int kAfterRun = std::numeric_limits<int>::max();

  int storage = 0;
  int64_t bytes = 0;
  /// The program is done with that memory after this recipe, or after a complete run.
  int after = kAfterRun;
  std::function<void(const void* packed, void* plain)> unpack;
};

class Executable {
 public:
  virtual ~Executable() = default;

  virtual const Interface& interface() const = 0;
  /// As `run` for an image. It touches nothing but its arguments.
  [[nodiscard]] virtual Outcome run(Buffers& buffers, Context& context) const = 0;

  /// What computes each kept port. A recipe has one fresh port, its result.
  std::vector<std::shared_ptr<const Executable>> recipes;
  /// For a recipe: equal for two, of any programs, that do the same to their storages.
  int64_t identity = 0;
  /// For a recipe.
  std::optional<Original> original;
  std::vector<PrivateOutput> private_outputs;
};

class Backend {
 public:
  struct Planned {
    std::shared_ptr<const Executable> executable;
    /// Those that are not in memory.
    int missing_kernels = 0;
    /// The slow part, which must come before a run, and while the program lives. The team helps.
    /// It gives the number of kernels that no cache had.
    std::function<int64_t(Team&)> finish;
  };

  /// Its extents are still those of a shape tape. It must not outlive its back end.
  class Program {
   public:
    virtual ~Program() = default;

    /// For a replay of that tape. It suits that many threads, but any team can run it.
    virtual Planned plan(const Words& replay, int threads) = 0;
  };

  virtual ~Backend() = default;

  /// The graph is portable. The shape tape is recording, so each test of an extent leaves a guard.
  /// The program suits about so many threads.
  virtual std::unique_ptr<Program> compile(Graph graph, const StorageFacts& storages, int threads,
                                           const StageLog& log) = 0;

  /// Memory for a storage that an executable is to write.
  virtual Memory allocate(int64_t bytes) = 0;
};

/// A back end with memory of its own. The address of a storage's port is that of a `Residence`,
/// which a run changes to hold what it has written. The results may still be on their way then.
class RemoteBackend : public Backend {
 public:
  /// The device, for people.
  virtual std::string description() = 0;
  /// Waits for all that has been run, and throws its first error.
  virtual void drain() = 0;

  Memory allocate(int64_t bytes) final { return wick::allocate(bytes); }
};

}  // namespace wick
