#include <algorithm>
#include <utility>

#include "cpu/schedule/schedule.h"

namespace wick {
namespace {

using Kind = Buffer::Kind;

class Sharing {
 public:
  explicit Sharing(Schedule& schedule)
      : schedule_(schedule),
        uses_(schedule.buffers.size()),
        home_(all_axes(count(schedule.buffers))),
        is_succeeded_(schedule.buffers.size()),
        first_unsaved_(schedule.buffers.size(), count(schedule.steps)) {
    std::vector<bool> is_saved(schedule.buffers.size());
    for (int position = 0; position < count(schedule.steps); ++position) {
      const Step& step = schedule.steps[position];
      if (const auto* save = std::get_if<Save>(&step)) is_saved[save->target.buffer] = true;
      // A library call's writes are saved when it is made.
      const bool is_harmless =
          as_transfer(step) != nullptr || std::holds_alternative<LibraryCall>(step);
      for (const Use& use : uses_of(step)) {
        uses_[use.buffer].push_back({position, use});
        if (use.writes && !is_harmless && !is_saved[use.buffer])
          first_unsaved_[use.buffer] = std::min(first_unsaved_[use.buffer], position);
      }
      if (may_fail(step)) last_fallible_ = position;
    }
  }

  void run() {
    for (const Step& step : schedule_.steps) {
      if (const Nest* transfer = as_transfer(step))
        share(transfer->accesses[0].buffer, transfer->accesses[1].buffer);
    }
    std::vector<Step> steps = std::exchange(schedule_.steps, {});
    for (int position = 0; position < count(steps); ++position) {
      Step& step = steps[position];
      rename(step);
      if (is_idle(step, position)) continue;
      if (may_fail(step)) schedule_.last_fallible = count(schedule_.steps);
      schedule_.steps.push_back(std::move(step));
    }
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

  bool is_idle(const Step& step, int position) const {
    if (const auto* save = std::get_if<Save>(&step)) {
      return position > last_fallible_ ||
             schedule_.buffers[save->target.buffer].kind != Kind::Existing;
    }
    const Nest* transfer = as_transfer(step);
    return transfer != nullptr && transfer->accesses[0].buffer == transfer->accesses[1].buffer;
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
      if (source.kind != Kind::Computed || !survives_failure(to, root) || !can_succeed(to, root))
        return;
      home_[root] = to;
    } else if (target.storage >= 0) {
      source.storage = std::exchange(target.storage, -1);
      home_[to] = root;
    } else if (can_succeed(from, to)) {
      home_[to] = root;
      is_succeeded_[from] = true;
      first_unsaved_[root] = std::min(first_unsaved_[root], first_unsaved_[to]);
    }
  }

  /// Whether a failure could leave `storage` as it was, if `buffer` lived in it.
  bool survives_failure(int storage, int buffer) const {
    const int change = first_change(buffer, storage);
    const bool starts_as_storage = !uses_[buffer].empty() && uses_[buffer][0].step < change;
    return (starts_as_storage ? first_unsaved_[buffer] : change) > last_fallible_;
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
    } else if (auto* save = std::get_if<Save>(&step)) {
      for (Access& index : save->indices) index.buffer = home(index.buffer);
      save->target.buffer = home(save->target.buffer);
    } else {
      std::get<Check>(step).buffer = home(std::get<Check>(step).buffer);
    }
  }

  Schedule& schedule_;
  std::vector<std::vector<TimedUse>> uses_;
  Axes home_;  // By buffer: the one whose memory it lives in, or a step on the way there.
  std::vector<bool> is_succeeded_;
  /// By buffer: the first step whose write to it, or to one that lives in it, cannot be undone.
  std::vector<int> first_unsaved_;
  int last_fallible_ = -1;
};

}  // namespace

void share_memory(Schedule& schedule) { Sharing(schedule).run(); }

}  // namespace wick
