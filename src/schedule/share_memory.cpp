#include <algorithm>
#include <utility>

#include "schedule/schedule.h"

namespace wick {
namespace {

using Kind = Buffer::Kind;

class Sharing {
 public:
  explicit Sharing(Schedule& schedule)
      : schedule_(schedule),
        uses_(schedule.buffers.size()),
        home_(all_axes(count(schedule.buffers))),
        is_succeeded_(schedule.buffers.size()) {
    for (int step = 0; step < count(schedule.steps); ++step) {
      for (const Use& use : uses_of(schedule.steps[step])) uses_[use.buffer].push_back({step, use});
      if (may_fail(schedule.steps[step])) last_fallible_ = step;
    }
  }

  void run() {
    for (const Step& step : schedule_.steps) {
      if (const Nest* transfer = as_transfer(step))
        share(transfer->accesses[0].buffer, transfer->accesses[1].buffer);
    }
    for (Step& step : schedule_.steps) rename(step);
    std::erase_if(schedule_.steps, [](const Step& step) {
      const Nest* transfer = as_transfer(step);
      return transfer != nullptr && transfer->accesses[0].buffer == transfer->accesses[1].buffer;
    });
  }

 private:
  struct TimedUse {
    int step;
    Use use;
  };

  static const Nest* as_transfer(const Step& step) {
    const auto* nest = std::get_if<Nest>(&step);
    return nest != nullptr && nest->is_transfer ? nest : nullptr;
  }

  int home(int buffer) const {
    while (home_[buffer] != buffer) buffer = static_cast<int>(home_[buffer]);
    return buffer;
  }

  void share(int from, int to) {
    const int root = home(from);
    Buffer& source = schedule_.buffers[root];
    Buffer& target = schedule_.buffers[to];
    const bool is_ours =
        source.storage < 0 && (source.kind == Kind::Computed || source.kind == Kind::Returned);
    if (!is_ours || is_succeeded_[from]) return;
    if (target.kind == Kind::Existing) {
      // The value is computed straight into the storage.
      if (source.kind != Kind::Computed || first_change(root, to) <= last_fallible_ ||
          !can_succeed(to, root))
        return;
      home_[root] = to;
    } else if (target.storage >= 0) {
      source.storage = std::exchange(target.storage, -1);
      home_[to] = root;
    } else if (can_succeed(from, to)) {
      home_[to] = root;
      is_succeeded_[from] = true;
    }
  }

  /// The first step that makes `buffer` differ from `old`.
  int first_change(int buffer, int old) const {
    for (const auto& [step, use] : uses_[buffer]) {
      const Nest* transfer = as_transfer(schedule_.steps[step]);
      if (use.writes && (transfer == nullptr || transfer->accesses[0].buffer != old)) return step;
    }
    return count(schedule_.steps);
  }

  /// Whether `next` can take over the memory of `old`: every reader is done before the first
  /// change, or reads each element in the very iteration that overwrites it.
  bool can_succeed(int old, int next) const {
    const int change = first_change(next, old);
    const auto is_safe = [&](const TimedUse& reader) {
      // The only write to an existing storage is the transfer in question.
      if (reader.step < change ||
          (reader.use.writes && schedule_.buffers[old].kind == Kind::Existing))
        return true;
      if (reader.step > change || reader.use.writes || reader.use.access < 0) return false;
      const auto& accesses = std::get<Nest>(schedule_.steps[change]).accesses;
      return std::all_of(uses_[next].begin(), uses_[next].end(), [&](const TimedUse& writer) {
        return writer.step != change ||
               (writer.use.access >= 0 &&
                same_positions(accesses[reader.use.access].view, accesses[writer.use.access].view));
      });
    };
    return std::all_of(uses_[old].begin(), uses_[old].end(), is_safe);
  }

  void rename(Step& step) const {
    if (auto* nest = std::get_if<Nest>(&step)) {
      for (Access& access : nest->accesses) {
        if (access.buffer >= 0) access.buffer = home(access.buffer);
      }
    } else if (auto* call = std::get_if<LibraryCall>(&step)) {
      for (auto* bindings : {&call->reads, &call->writes, &call->results}) {
        for (Binding& binding : *bindings) binding.buffer = home(binding.buffer);
      }
    } else if (auto* routine = std::get_if<Routine>(&step)) {
      for (Access& operand : routine->operands) operand.buffer = home(operand.buffer);
      routine->result = home(routine->result);
    } else {
      std::get<Check>(step).buffer = home(std::get<Check>(step).buffer);
    }
  }

  Schedule& schedule_;
  std::vector<std::vector<TimedUse>> uses_;
  Axes home_;  // By buffer: the one whose memory it lives in, or a step on the way there.
  std::vector<bool> is_succeeded_;
  int last_fallible_ = -1;
};

}  // namespace

void share_memory(Schedule& schedule) { Sharing(schedule).run(); }

}  // namespace wick
