// What `explain()` calls. It only lists what happened; the Python package makes the report.

#include <torch/library.h>

#include <map>

#include "inspect/excerpt.h"
#include "inspect/history.h"
#include "torch/inspect/watcher.h"

namespace wick::bridge {
namespace {

// Of each kind. An event holds a Python stack, and so about a kilobyte.
constexpr size_t kMostEvents = 100'000;

/// Events of one kind, as rows for Python. Each gains its source line in front.
template <typename... Fields>
class Events {
 public:
  using Rows = std::vector<std::tuple<SourceLine, Fields...>>;

  void add(Site site, Fields... fields) {
    if (rows_.size() == kMostEvents) {
      ++dropped;
      return;
    }
    sites_.push_back(std::move(site));
    rows_.emplace_back(SourceLine(), std::move(fields)...);
  }

  Rows located() {
    const std::vector<SourceLine> lines = source_lines(sites_);
    for (size_t i = 0; i < rows_.size(); ++i) std::get<0>(rows_[i]) = lines[i];
    return std::move(rows_);
  }

  int64_t dropped = 0;

 private:
  std::vector<Site> sites_;
  Rows rows_;
};

/// Cause, operators, kernels, whether it was interpreted, and seconds.
using Executions = Events<std::string, int64_t, int64_t, bool, double>;
/// Program, nearest program, kind, subject, predicate, operators, kernels compiled and seconds.
using Compiles =
    Events<int64_t, int64_t, std::string, std::string, std::string, int64_t, int64_t, double>;
/// Operator, whether it is a fallback, reason, and seconds.
using Calls = Events<std::string, bool, std::string, double>;
/// How many there were, the kernels compiled for them, and seconds.
using Plans = std::tuple<int64_t, int64_t, double>;

constexpr std::array kKindNames = {"new",    "operators", "argument", "shape",
                                   "output", "layout",    "nothing"};

/// Equal for an instruction each time that it is decoded, and seldom for two.
using Fingerprint = std::pair<const Operator*, std::vector<int>>;

Fingerprint fingerprint_of(const Instruction& instruction) {
  Fingerprint print = {instruction.op, {}};
  for (const Argument* tensor : tensors_around(instruction))
    print.second.push_back(tensor->storage);
  return print;
}

class Journal final : public Watcher {
 public:
  bool needs_sites() const override { return true; }

  void served(const Visit& visit) override {
    if (visit.runs_at_once()) {
      calls.add(visit.site, std::string(visit.op), visit.is_fallback(), visit.reason(),
                visit.own_seconds());
    } else if (visit.purpose == Purpose::LibraryCall && visit.instruction->may_lower) {
      was_interpreted_ = true;
    } else if (visit.purpose == Purpose::LibraryCall && running_ != nullptr) {
      calls.add(site_of(*running_, position_of(*visit.instruction)), std::string(visit.op), false,
                visit.reason(), visit.own_seconds());
    }
  }

  void will_run(const Execution& execution) override {
    running_ = &execution.trace;
    positions_.clear();
    was_interpreted_ = false;
  }

  std::exception_ptr has_run(const Execution& execution) override {
    running_ = nullptr;
    executions.add(execution.site, execution.cause, execution.trace.size(), execution.kernels,
                   was_interpreted_ && execution.kernels == 0, execution.seconds);
    return nullptr;
  }

  void compiled(const Compilation& compilation, const Change* change) override {
    if (change == nullptr) {
      auto& [made, kernels, seconds] = plans;
      ++made;
      kernels += compilation.kernels_compiled;
      seconds += compilation.seconds;
      return;
    }
    compiles.add(site_of(compilation.trace, change->position), change->program, change->nearest,
                 kKindNames[static_cast<int>(change->kind)], change->subject, change->predicate,
                 compilation.trace.size(), compilation.kernels_compiled, compilation.seconds);
  }

  Executions executions;
  Compiles compiles;
  Calls calls;
  Plans plans;

 private:
  int position_of(const Instruction& instruction) {
    if (positions_.empty()) {
      for (int position = 0; position < running_->size(); ++position)
        positions_.emplace(fingerprint_of(running_->decode(position)), position);
    }
    const auto found = positions_.find(fingerprint_of(instruction));
    return found != positions_.end() ? found->second : -1;
  }

  const Trace* running_ = nullptr;
  std::map<Fingerprint, int> positions_;
  bool was_interpreted_ = false;
};

constinit UnderDeviceLock<Journal*> journal;

void start_explaining() { switch_on(journal, "explain"); }

/// The last is the number of events that there was no room for.
std::tuple<Executions::Rows, Compiles::Rows, Calls::Rows, Plans, int64_t> stop_explaining() {
  const std::unique_ptr<Journal> log = switch_off(journal, "explain");
  return {log->executions.located(), log->compiles.located(), log->calls.located(), log->plans,
          log->executions.dropped + log->compiles.dropped + log->calls.dropped};
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(wick, api) {
  api.def("start_explaining", start_explaining);
  api.def("stop_explaining", stop_explaining);
  api.def("skip_frames_in", skip_frames_in);
}

}  // namespace wick::bridge
