#include "runtime/jobs.h"

#include <algorithm>

namespace wick {
namespace {

// From the end of a job on one core to the start of the next on another.
constexpr double kMeetingCycles = 1000;
// With this many for each thread, taking over another's tasks saves more than it costs.
constexpr double kLongCycles = 60000;
// To wake a team that spins, and to see it off again.
constexpr double kRegionCycles = 2 * kMeetingCycles;
// What small kernels that merely run side by side must save. They take their data to other cores.
constexpr double kLeastSaving = 16 * kCyclesPerThread;

void add_phase(const Phase& phase, int threads, Forecast& total) {
  double work = 0;
  for (const auto& kernel : phase.kernels) work += kernel->cycles;
  total.work += work;
  total.kernels += count(phase.kernels);
  if (phase.jobs.empty()) {
    total.critical_path += work;
    total.time += work;
    return;
  }
  // By number of jobs: when that many are done, with these threads and with any number.
  std::vector<double> done = {0};
  std::vector<double> soonest = {0};
  std::vector<double> busy_until(threads);
  for (const Job& job : phase.jobs) {
    double cycles = 0;
    for (int kernel = job.first_kernel; kernel < job.end_kernel; ++kernel)
      cycles += phase.kernels[kernel]->longest_share;
    const double ready = job.after > 0 ? done[job.after] + kMeetingCycles : 0;
    total.barriers += job.after > 0 && job.after + 1 == count(done);
    double end = done.back();
    for (int share = 0; share < job.threads; ++share) {
      double& time = busy_until[(job.first_thread + share) % threads];
      time = std::max(time, ready) + cycles;
      end = std::max(end, time);
    }
    done.push_back(end);
    soonest.push_back(std::max(soonest.back(), soonest[job.after] + cycles));
  }
  ++total.barriers;
  total.critical_path += soonest.back();
  total.time += done.back() + kRegionCycles;
}

}  // namespace

void share_among(KernelCall& call, int threads) {
  call.threads =
      static_cast<int>(std::clamp<int64_t>(call.tasks, 1, threads_for(call.cycles, threads)));
  call.is_long =
      call.threads > 1 && call.tasks > call.threads && call.cycles >= kLongCycles * call.threads;
  if (call.longest_share > 0) return;
  const auto most_tasks = static_cast<double>(ceil_div<int64_t>(call.tasks, call.threads));
  call.longest_share = call.cycles * most_tasks / std::max(static_cast<double>(call.tasks), 1.0);
}

void plan_jobs(Phase& phase, std::span<const int> after, int threads) {
  std::vector<Job>& jobs = phase.jobs;
  std::vector<int> job_of;  // By kernel.
  double series_cycles = 0;
  for (int kernel = 0; kernel < count(phase.kernels); ++kernel) {
    const KernelCall& call = *phase.kernels[kernel];
    const int needed = after[kernel] > 0 ? job_of[after[kernel] - 1] + 1 : 0;
    const bool needs_last = needed == count(jobs);
    if (call.threads == 1 && !jobs.empty() && jobs.back().threads == 1 &&
        (needs_last || series_cycles < 2 * kCyclesPerThread)) {
      ++jobs.back().end_kernel;
      jobs.back().after = std::max(jobs.back().after, needed - needs_last);
      series_cycles += call.cycles;
    } else {
      // One that can start beside the last takes the next threads.
      const int first_thread = needs_last || call.threads == threads
                                   ? 0
                                   : (jobs.back().first_thread + jobs.back().threads) % threads;
      jobs.push_back({kernel, kernel + 1, needed, first_thread, call.threads});
      series_cycles = call.cycles;
    }
    job_of.push_back(count(jobs) - 1);
  }
  if (std::ranges::any_of(jobs, [](const Job& job) { return job.threads > 1; })) return;
  Forecast side_by_side;
  add_phase(phase, threads, side_by_side);
  if (side_by_side.work - side_by_side.time < kLeastSaving) jobs.clear();
}

Forecast forecast(const Image& image, int threads) {
  Forecast total;
  for (const Phase& phase : image.phases) add_phase(phase, threads, total);
  return total;
}

}  // namespace wick
