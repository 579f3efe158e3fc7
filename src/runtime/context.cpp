// Each thread starts on its own share of a kernel's tasks, whose data it is likely to have in
// cache. Cores differ in speed, by design or through their neighbours, so one that is done early
// takes pieces of the others' shares. A task gives the same bits on any thread.

#include "runtime/context.h"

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

template <typename Share, typename Run>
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

/// Hands out the pieces of one thread's share, kernel after kernel, and never needs a reset.
class alignas(kAlignment) Context::Share {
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

Context::Context(Team& team) : team_(team) {}
Context::~Context() = default;

char* Context::reserve(const Image& image) {
  const int64_t bytes = image.arena_bytes + image.workspace_bytes * team_.threads();
  if (bytes > arena_bytes_) {
    release_arena();
    arena_ = allocate(bytes);
    arena_bytes_ = bytes;
  }
  char* const start = static_cast<char*>(arena_.get());
  workspaces_ = start + image.arena_bytes;
  workspace_bytes_ = image.workspace_bytes;
  return start;
}

void Context::release_arena() {
  arena_ = nullptr;
  arena_bytes_ = -1;
}

void Context::run_kernels(const Phase& phase, void* const* buffers) {
  const int64_t first_round = rounds_;
  rounds_ += count(phase.kernels);
  if (phase.is_parallel && count(shares_) < team_.threads())
    shares_ = std::vector<Share>(team_.threads());
  Barrier barrier;
  const auto work = [&](int thread, int threads) {
    for (int i = 0; i < count(phase.kernels); ++i) {
      const KernelCall& call = *phase.kernels[i];
      if (i > 0 && (phase.kernels[i - 1]->is_parallel || call.is_parallel)) barrier.wait(threads);
      if (observer != nullptr && thread == 0) observer->start(call);
      const auto run = [&](int64_t begin, int64_t end) {
        call.code->function(buffers, call.arguments.data(), begin, end,
                            workspaces_ + thread * workspace_bytes_);
      };
      if (call.is_long) {
        run_in_pieces(call.tasks, shares_.data(), first_round + i, thread, threads, run);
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
    team_.run_team(std::cref(work_like_caller));
  } else {
    work(0, 1);
  }
  if (observer != nullptr) observer->stop();
}

}  // namespace wick
