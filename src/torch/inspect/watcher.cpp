#include "torch/inspect/watcher.h"

#include <algorithm>
#include <map>
#include <utility>

#include "device/metrics.h"
#include "device/options.h"
#include "device/recorder.h"
#include "support/error.h"
#include "torch/tensor/settings.h"

namespace wick::bridge {
namespace {

struct Watchers {
  std::vector<Watcher*> all;
  /// By the position in a recorder's trace. A later trace overwrites them.
  std::map<const Trace*, std::vector<Site>> sites;
};

constinit UnderDeviceLock<Watchers> watchers;
constinit std::atomic<bool> need_sites = false;

thread_local Visit* innermost = nullptr;
thread_local bool in_watcher = false;
thread_local std::function<void()> postponed;

template <typename Call>
void tell_watchers(const Call& call) {
  struct Scope {
    Scope() { in_watcher = true; }
    ~Scope() { in_watcher = false; }
  } const scope;
  // One may detach itself, or let go of the lock.
  for (Watcher* watcher : std::vector(watchers->all)) {
    if (std::ranges::count(watchers->all, watcher) > 0) call(*watcher);
  }
}

void note_change_of_watchers() {
  Watchers& now = *watchers;
  need_sites = std::any_of(now.all.begin(), now.all.end(),
                           [](const Watcher* watcher) { return watcher->needs_sites(); });
  if (!need_sites) now.sites.clear();
  Observer::is_watched = !now.all.empty();
}

std::string cause_of(const Visit& visit) {
  switch (visit.purpose) {
    case Purpose::Record:
      // An execution runs under the settings of its trace.
      return visit.settings != current_settings() ? "change of settings" : "shared storage";
    case Purpose::Fallback:
    case Purpose::Draw:
      return text("fallback of ", visit.op);
    case Purpose::HostRead:
      return "host read";
    case Purpose::RawAccess:
      return "raw access";
    case Purpose::Sync:
      return "sync";
    case Purpose::OptimizerStep:
      return "optimizer step";
    case Purpose::CompiledGraph:
    case Purpose::LibraryCall:
      break;
  }
  return "torch.compile graph";
}

void note_site_of_last_instruction(const Site& site) {
  const Trace& trace = Recorder::current().trace();
  std::vector<Site>& sites = watchers->sites[&trace];
  sites.resize(trace.size());
  if (!sites.empty()) sites.back() = site;
}

}  // namespace

bool Visit::is_fallback() const {
  return current_options().compile != CompileMode::Never &&
         (purpose == Purpose::Fallback || (purpose == Purpose::Draw && executions > 0));
}

std::string Visit::reason() const {
  if (purpose == Purpose::LibraryCall) return reason_for_library_call(*instruction);
  if (purpose == Purpose::Draw) return "random numbers";
  if (current_options().compile == CompileMode::Never) return "compile=\"never\"";
  const bool is_in_table = outer != nullptr && outer->purpose == Purpose::Record;
  return is_in_table ? "not recorded with these operands" : "never recorded";
}

std::string reason_for_library_call(const Instruction& instruction) {
  if (instruction.op->lowering == nullptr) return "never generated";
  return current_options().numerics == Numerics::Exact ? "exact numerics"
                                                       : "not generated for these operands";
}

Visit* Request::begin(Purpose purpose, std::string_view op, const Instruction* instruction) {
  if (in_watcher) return nullptr;
  Site site;
  if (innermost != nullptr) {
    site = innermost->site;
  } else if (need_sites && purpose != Purpose::LibraryCall) {
    site = current_site();
  }
  auto* visit = new Visit{purpose, op, instruction, innermost, std::move(site), current_settings()};
  if (innermost != nullptr) innermost->has_given_up |= visit->runs_at_once();
  return innermost = visit;
}

void Request::end(Visit* visit) {
  const std::unique_ptr<Visit> owner(visit);
  if (std::uncaught_exceptions() == visit->exceptions) {
    const DeviceLock lock = lock_device();
    if (visit->has_recorded() && need_sites) note_site_of_last_instruction(visit->site);
    tell_watchers([&](Watcher& watcher) { watcher.served(*visit); });
  }
  innermost = visit->outer;
  if (innermost == nullptr && visit->purpose != Purpose::LibraryCall && postponed)
    std::exchange(postponed, nullptr)();
}

void attach(Watcher& watcher) {
  watchers->all.push_back(&watcher);
  note_change_of_watchers();
}

void detach(Watcher& watcher) {
  std::erase(watchers->all, &watcher);
  note_change_of_watchers();
}

Site site_of(const Trace& trace, int position) {
  const auto found = watchers->sites.find(&trace);
  if (found != watchers->sites.end() && position >= 0 && position < count(found->second))
    return found->second[position];
  return innermost != nullptr ? innermost->site : nullptr;
}

bool are_executions_watched() {
  return std::ranges::any_of(watchers->all, &Watcher::watches_executions);
}

std::exception_ptr watch_execution(const DeviceTrace& trace, bool is_bound,
                                   const Observer::Execute& run) {
  if (!are_executions_watched()) return run();
  const SoleTurn turn;
  Visit* const visit = innermost;
  Execution execution{trace,
                      is_bound           ? "bound"
                      : visit != nullptr ? cause_of(*visit)
                                         : "other",
                      visit != nullptr ? visit->site : nullptr,
                      visit != nullptr && visit->purpose == Purpose::CompiledGraph};
  const Clock::time_point arrival = Clock::now();
  tell_watchers([&](Watcher& watcher) { watcher.will_run(execution); });

  const int64_t launches = metrics().kernel_launches;
  const double compile_seconds = metrics().compile_seconds;
  const Clock::time_point start = Clock::now();
  std::exception_ptr error = run();
  execution.seconds = seconds_since(start) - (metrics().compile_seconds - compile_seconds);
  execution.kernels = metrics().kernel_launches - launches;
  execution.has_failed = error != nullptr;

  tell_watchers([&](Watcher& watcher) {
    if (const std::exception_ptr found = watcher.has_run(execution); !error) error = found;
  });
  if (visit != nullptr) {
    ++visit->executions;
    visit->waited_seconds += seconds_since(arrival);
  }
  return error;
}

void announce(const Compilation& compilation, const Change* change) {
  tell_watchers([&](Watcher& watcher) { watcher.compiled(compilation, change); });
}

bool is_in_watcher() { return in_watcher; }

void after_request(std::function<void()> task) { postponed = std::move(task); }

}  // namespace wick::bridge
