#include "torch/inspect/recompiles.h"

#include <set>

#include "support/error.h"
#include "torch/inspect/watcher.h"
#include "torch/record/operator.h"

namespace wick::bridge {
namespace {

// Shapes settle after a few programs, and so does a model with a few modes.
constexpr int kTolerableRepeats = 8;
// How long to pay for source lines while waiting for the compile that will be warned of.
constexpr int kPatienceInVisits = 20'000;

std::string argument_name(const Operator& op, int position) {
  return static_cast<const TracedOperator&>(op).owner->handle.schema().arguments()[position].name();
}

/// Calls do not note their lines unless a watcher asks. This one does, from one compile before the
/// warning, so that the warning can tell where the call that changes is.
class Lookout final : public Watcher {
 public:
  bool needs_sites() const override { return true; }
  bool watches_executions() const override { return false; }

  void served(const Visit&) override {
    if (--patience_ == 0) detach(*this);
  }

  void start() {
    if (std::exchange(patience_, kPatienceInVisits) == 0) attach(*this);
  }
  void stop() {
    if (std::exchange(patience_, 0) > 0) detach(*this);
  }

 private:
  int patience_ = 0;
};

struct State {
  CompileHistory history{argument_name};
  Lookout lookout;
  std::set<std::string> warned_subjects;
  std::set<std::string> files;
};

constinit UnderDeviceLock<State> state;

void warn(const Change& change, const Site& site) {
  const auto [file, line, function] = source_lines({site})[0];
  DeviceLock lock = lock_device();
  state->lookout.stop();
  // A verbatim warning is shown at the place that it names, whose text must outlive this call.
  const std::string& kept = *state->files.insert(file.empty() ? "wick" : file).first;
  lock.unlock();
  c10::warn(c10::Warning(
      c10::UserWarning(), {"", kept.c_str(), static_cast<uint32_t>(line)},
      text("wick: a program has been compiled again ", change.repeats, " times. This time ",
           change.sentence(), ". torch_wick.explain() lists each compile, and what would help."),
      /*verbatim=*/true));
}

}  // namespace

Change note_new_program(const Compilation& compilation) {
  auto& [history, lookout, warned_subjects, files] = *state;
  Change change = history.add(compilation.trace, compilation.outputs);
  if (change.repeats < kTolerableRepeats - 1 || change.kind == Change::Kind::Nothing ||
      warned_subjects.contains(change.subject)) {
    return change;
  }
  lookout.start();
  if (change.repeats >= kTolerableRepeats) {
    warned_subjects.insert(change.subject);
    after_request(
        [change, site = site_of(compilation.trace, change.position)] { warn(change, site); });
  }
  return change;
}

}  // namespace wick::bridge
