#include "torch/inspect/profile.h"

#include <ATen/record_function.h>
#include <torch/library.h>

#include <numeric>

#include "inspect/profile.h"
#include "torch/inspect/watcher.h"
#include "torch/tensor/host.h"
#include "torch/tensor/profiling.h"

namespace wick::bridge {
namespace {

struct Profiler final : Watcher {
  void served(const Visit& visit) override {
    if (visit.purpose != Purpose::LibraryCall && !visit.runs_at_once()) return;
    auto& [calls, seconds] = pytorch_kernels[std::string(visit.op)];
    ++calls;
    seconds += visit.own_seconds();
  }

  Profile profile;
  std::map<std::string, std::pair<int64_t, double>> pytorch_kernels;
};

constinit UnderDeviceLock<Profiler*> profiler;

constexpr at::RecordScope kScope = at::RecordScope::FUNCTION;

class KernelTimer final : public KernelObserver {
 public:
  void start(const KernelCall& call) override {
    if (!work_) work_.emplace();
    if (event_.emplace(kScope).isActive())
      event_->before(call.label->name, c10::ArrayRef<const c10::IValue>());
    // The other threads do not wait for this one, so the totals are added up later.
    starts_.emplace_back(&call, Clock::now());
  }

  void stop() override {
    event_.reset();
    work_.reset();
    const Clock::time_point end = Clock::now();
    const DeviceLock lock = lock_device();
    if (*profiler != nullptr)
      (*profiler)->profile.add(starts_, end, host_target(), torch_host().threads());
    starts_.clear();
  }

 private:
  std::optional<DeviceWork> work_;
  std::optional<at::RecordFunction> event_;
  std::vector<Profile::Start> starts_;
};

/// Name, extents, operators, calls, seconds, operations, bytes, and the two floors.
using KernelRow = std::tuple<std::string, Words, std::vector<std::string>, int64_t, double, double,
                             double, double, double>;
/// Name, calls and seconds.
using OperatorRow = std::tuple<std::string, int64_t, double>;

/// They are measured once for each number of threads.
Peaks peaks_of_team() {
  thread_local std::map<int, Peaks> known;
  const int threads = torch_host().threads();
  if (!known.contains(threads)) known[threads] = measure_peaks(host_target(), torch_host());
  return known[threads];
}

/// Operations a second, and then bytes a second for each level.
std::vector<double> peaks() {
  const auto [operations, bytes] = peaks_of_team();
  return joined(std::vector{operations}, std::vector(bytes.begin(), bytes.end()));
}

void start_profile() { switch_on(profiler, "profile"); }

std::tuple<std::vector<KernelRow>, std::vector<OperatorRow>> stop_profile() {
  const std::unique_ptr<Profiler> stopped = switch_off(profiler, "profile");
  std::vector<KernelRow> kernels;
  for (const auto& [key, totals] : stopped->profile.kernels()) {
    const Peaks peaks = peaks_of_team();
    kernels.emplace_back(key.first, key.second, totals.operators, totals.calls, totals.seconds,
                         totals.operations, std::reduce(totals.bytes.begin(), totals.bytes.end()),
                         totals.arithmetic_floor(peaks), totals.memory_floor(peaks));
  }
  std::vector<OperatorRow> operators;
  operators.reserve(stopped->pytorch_kernels.size());
  for (const auto& [name, totals] : stopped->pytorch_kernels)
    operators.emplace_back(name, totals.first, totals.second);
  return {kernels, operators};
}

}  // namespace

KernelObserver* kernel_timer() {
  if (*profiler == nullptr && !at::getStepCallbacksUnlessEmpty(kScope)) return nullptr;
  thread_local KernelTimer timer;
  return &timer;
}

TORCH_LIBRARY_FRAGMENT(wick, api) {
  api.def("start_profile", start_profile);
  api.def("stop_profile", stop_profile);
  api.def("peaks", peaks);
}

}  // namespace wick::bridge
