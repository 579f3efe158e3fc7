// Each thread starts on its own share of a kernel's tasks, whose data it is likely to have in
// cache. Cores differ in speed, by design or through their neighbours, so one that is done early
// takes pieces of the others' shares. A task gives the same bits on any thread.

#include "runtime/team.h"

#include <algorithm>
#include <array>

#include "runtime/barrier.h"
#include "support/float_mode.h"

namespace wick {
namespace {

// Where a share is cut, as a fraction of the last number. Each piece costs a call, and the last
// ones decide how evenly the threads end.
constexpr std::array<int64_t, 6> kCuts = {0, 14, 17, 20, 22, 24};
constexpr int64_t kPieces = kCuts.size() - 1;
// Asking every other thread would take longer than it saves.
constexpr int kMostNeighbours = 3;

/// Hands out the pieces of one thread's share, kernel after kernel, and never needs a reset.
class alignas(kAlignment) Share {
 public:
  /// The next piece in this round, or -1.
  int64_t take(int64_t round) {
    int64_t seen = taken_.load(std::memory_order_relaxed);
    while (true) {
      const int64_t piece = std::max<int64_t>(seen - round * kPieces, 0);
      if (piece >= kPieces) return -1;
      if (taken_.compare_exchange_weak(seen, round * kPieces + piece + 1,
                                       std::memory_order_relaxed))
        return piece;
    }
  }

 private:
  std::atomic<int64_t> taken_ = 0;
};

// Never destroyed: work may run while static objects are.
Share* shares_for(int threads) {
  static auto* shares = new std::vector<Share>;
  if (count(*shares) < threads) *shares = std::vector<Share>(threads);
  return shares->data();
}

template <typename Run>
void run_in_pieces(int64_t tasks, Share* shares, int64_t round, int thread, int threads,
                   const Run& run) {
  for (int distance = 0; distance <= std::min(threads - 1, kMostNeighbours); ++distance) {
    const int owner = (thread + distance) % threads;
    const int64_t first = tasks * owner / threads;
    const int64_t length = tasks * (owner + 1) / threads - first;
    const auto cut = [&](int64_t piece) {
      return first + ceil_div(length * kCuts[piece], kCuts.back());
    };
    for (int64_t piece = 0; (piece = shares[owner].take(round)) >= 0;) {
      if (cut(piece) < cut(piece + 1)) run(cut(piece), cut(piece + 1));
    }
  }
}

}  // namespace

void run_kernels(const Phase& phase, void* const* buffers, char* workspaces,
                 int64_t workspace_bytes, Host& host, KernelObserver* observer) {
  static int64_t rounds = 0;
  const int64_t first_round = rounds;
  rounds += count(phase.kernels);
  Share* const shares = phase.is_parallel ? shares_for(host.threads()) : nullptr;
  Barrier barrier;
  const auto work = [&](int thread, int threads) {
    for (int i = 0; i < count(phase.kernels); ++i) {
      const KernelCall& call = *phase.kernels[i];
      if (i > 0 && (phase.kernels[i - 1]->is_parallel || call.is_parallel)) barrier.wait(threads);
      if (observer != nullptr && thread == 0) observer->start(call);
      const auto run = [&](int64_t begin, int64_t end) {
        call.kernel->code.function(buffers, call.arguments.data(), begin, end,
                                   workspaces + thread * workspace_bytes);
      };
      if (call.is_long) {
        run_in_pieces(call.tasks, shares, first_round + i, thread, threads, run);
      } else if (call.is_parallel) {
        run(call.tasks * thread / threads, call.tasks * (thread + 1) / threads);
      } else if (thread == 0) {
        run(0, call.tasks);
      }
    }
  };
  if (phase.is_parallel) {
    const femode_t mode = current_float_mode();
    const auto work_like_caller = [&](int thread, int threads) {
      const FloatModeScope scope(&mode);
      work(thread, threads);
    };
    host.run_team(std::cref(work_like_caller));
  } else {
    work(0, 1);
  }
  if (observer != nullptr) observer->stop();
}

}  // namespace wick
