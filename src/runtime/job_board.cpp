#include "runtime/job_board.h"

namespace wick {
namespace {

// Where a long share is cut, as a fraction of the last number. Each piece costs a call, and the
// last ones decide how evenly the threads end.
constexpr std::array<int64_t, 6> kCuts = {0, 14, 17, 20, 22, 24};
// Looking at another thread's claims costs it a cache miss, so a short wait is just sat out.
constexpr int kTurnsBeforeHelping = 80;
// Ten times what it takes to wake a thread.
constexpr std::chrono::microseconds kPatience{500};

}  // namespace

class JobBoard::Worker {
 public:
  Worker(JobBoard& board, int thread, const Run& run, const Announce& announce)
      : board_(board), phase_(*board.phase_), thread_(thread), run_(run), announce_(announce) {}

  void work() {
    for (int number = 0; number < count(phase_.jobs); ++number) {
      const Job& job = phase_.jobs[number];
      const int share = own_share(job);
      if (share >= board_.shares_of(job)) continue;
      finish_first(job.after);
      if (announce_ && thread_ == 0) announce_(job.first_kernel);
      take(number, share);
    }
    finish_first(count(phase_.jobs));
  }

 private:
  /// It may be past the job's last.
  int own_share(const Job& job) const {
    const int threads = board_.threads_;
    return (thread_ + threads - job.first_thread % threads) % threads;
  }

  /// The earliest job that is not done waits for no other, and so can always be helped with.
  void finish_first(int jobs) {
    for (; known_done_ < jobs; ++known_done_) {
      const std::atomic<int>& left = board_.pieces_[known_done_].left;
      const auto is_done = [&] { return left == 0; };
      if (spin_until(is_done, misses_someone_ ? 0 : kTurnsBeforeHelping)) continue;
      help(known_done_);
      board_.signal_.wait(is_done, kPatience);
    }
  }

  void help(int number) {
    const Job& job = phase_.jobs[number];
    const int shares = board_.shares_of(job);
    if (announce_ && shares == 1) return;
    bool was_untouched = false;
    for (int distance = 1; distance <= shares; ++distance)
      was_untouched |= take(number, (own_share(job) + distance) % shares) == 0;
    if (shares > 1) misses_someone_ = was_untouched;
  }

  /// Does what is left of a share. Gives the first piece that it got, or -1.
  int take(int number, int share) {
    const Job& job = phase_.jobs[number];
    const int pieces = board_.pieces_in_share(job);
    std::atomic<uint8_t>& taken =
        board_.taken(number, (job.first_thread + share) % board_.threads_);
    int first = -1;
    int done = 0;
    for (uint8_t piece = taken.load(std::memory_order_relaxed); piece < pieces;) {
      if (!taken.compare_exchange_weak(piece, piece + 1, std::memory_order_relaxed)) continue;
      if (done++ == 0) first = piece;
      run(job, share, piece++, pieces);
    }
    if (done > 0 && (board_.pieces_[number].left -= done) == 0) board_.signal_.notify();
    return first;
  }

  void run(const Job& job, int share, int piece, int pieces) const {
    const int shares = board_.shares_of(job);
    for (int kernel = job.first_kernel; kernel < job.end_kernel; ++kernel) {
      const int64_t tasks = phase_.kernels[kernel]->tasks;
      const int64_t first = tasks * share / shares;
      const int64_t length = tasks * (share + 1) / shares - first;
      const auto cut = [&](int at) {
        return first + (at == pieces ? length : ceil_div(length * kCuts[at], kCuts.back()));
      };
      if (cut(piece) < cut(piece + 1)) run_(kernel, cut(piece), cut(piece + 1));
    }
  }

  JobBoard& board_;
  const Phase& phase_;
  int thread_;
  const Run& run_;
  const Announce& announce_;
  int known_done_ = 0;
  /// Whether the last job that it helped with had a share whose thread never came.
  bool misses_someone_ = false;
};

int JobBoard::pieces_in_share(const Job& job) const {
  return phase_->kernels[job.first_kernel]->is_long ? count(kCuts) - 1 : 1;
}

void JobBoard::post(const Phase& phase, int threads) {
  phase_ = &phase;
  threads_ = threads;
  const int jobs = count(phase.jobs);
  const int64_t lines = ceil_div<int64_t>(jobs, kAlignment) * threads;
  if (count(pieces_) < jobs) pieces_ = std::vector<Pieces>(jobs);
  if (count(claims_) < lines) claims_ = std::vector<Claims>(lines);
  for (int number = 0; number < jobs; ++number) {
    const Job& job = phase.jobs[number];
    pieces_[number].left.store(shares_of(job) * pieces_in_share(job), std::memory_order_relaxed);
    for (int share = 0; share < shares_of(job); ++share)
      taken(number, (job.first_thread + share) % threads).store(0, std::memory_order_relaxed);
  }
}

void JobBoard::work(int thread, const Run& run, const Announce& announce) {
  Worker(*this, thread, run, announce).work();
}

}  // namespace wick
