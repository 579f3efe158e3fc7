#include "inspect/verification.h"

#include <algorithm>
#include <iomanip>

#include "lower/trial.h"
#include "support/error.h"

namespace wick {
namespace {

// A difference is put down to rounding if it is within this many times the effect of a nudge.
constexpr double kNudgesAllowed = 4;
// The share of the tolerance that is one rounding of an operand.
constexpr double kRoundingPerTolerance = 0.01;

/// The oracle would not run an instruction as it was recorded.
struct Objection {
  Fault fault;
};

/// The smallest number above `no`, up to `yes`, for which `holds` does, if it then always does.
template <typename Predicate>
int bisect(int no, int yes, const Predicate& holds) {
  while (yes - no > 1) {
    const int middle = no + (yes - no) / 2;
    (holds(middle) ? yes : no) = middle;
  }
  return yes;
}

/// Asking the storage itself for eager's layout would change what the program reads.
Memory contents_of(const DeviceTrace& trace, int slot) {
  const Storage& storage = trace.storage(slot);
  if (!storage.private_layout()) return trace.memory_of(slot);
  Storage twin(storage.bytes(), storage.private_memory());
  twin.set_private_layout(storage.private_layout());
  return advanced(twin.memory(), trace.start_of(slot));
}

std::string describe(const Block& got, const Block& want, const Distance& apart, double allowance) {
  return text(std::setprecision(2), "gives ", got[apart.index], " where PyTorch gives ",
              want[apart.index], ", at element ", apart.index, " of its storage. ", apart.outliers,
              " of ", got.length, " elements differ by more than ", allowance);
}

}  // namespace

Verification::Verification(const DeviceTrace& trace, Runner& runner, Oracle& oracle,
                           ProgramCache& programs, std::optional<double> tolerance)
    : trace_(trace),
      runner_(runner),
      oracle_(oracle),
      programs_(programs),
      tolerance_(tolerance),
      last_use_(trace.slots().size(), -1) {
  for (int position = 0; position < trace.size(); ++position) {
    for (const Argument* tensor : instructions_.emplace_back(trace.decode(position)).tensors())
      last_use_[tensor->storage] = position;
  }
  for (const Slot& slot : trace.slots()) {
    const int number = count(is_held_);
    is_held_.push_back(trace.is_output(number));
    if (!slot.existed) continue;
    const Block block = block_of(number, contents_of(trace, number));
    start_[number] = slot.is_written ? block.copy() : block;
  }
}

Block Verification::block_of(int slot, Memory memory) const {
  const auto& original = trace_.slots()[slot];
  const int64_t length = trace_.length_of(slot);
  return memory ? Block{std::move(memory), original.dtype, length}
                : Block::zeros(original.dtype, length);
}

double Verification::tolerance_of(DType dtype) const {
  switch (dtype) {
    case DType::BF16:
      return tolerance_.value_or(2e-2);
    case DType::F16:
      return tolerance_.value_or(2e-3);
    case DType::F32:
      return tolerance_.value_or(5e-5);
    case DType::F64:
      return tolerance_.value_or(1e-12);
    default:
      return 0;
  }
}

Snapshot Verification::by_oracle(Snapshot state, Range range, int nudge) const {
  for (int position = range.begin; position < range.end; ++position) {
    const Instruction& instruction = instructions_[position];
    const std::vector<const Argument*> tensors = tensors_around(instruction);
    const bool is_nudged =
        nudge != 0 && instruction.may_lower && !oracle_.rounds_alike(*instruction.op);
    Snapshot operands;
    for (const Argument* tensor : tensors) {
      Block& block = state[tensor->storage];
      if (!block.memory) block = block_of(tensor->storage, nullptr);
      if (tensor->is_written && block.memory.use_count() != 1) block = block.copy();
    }
    for (const Argument* tensor : tensors) {
      const Block& block = state[tensor->storage];
      if (!operands.contains(tensor->storage))
        operands[tensor->storage] = is_nudged ? block.nudged(nudge) : block;
    }
    try {
      oracle_.run(instruction, operands);
    } catch (const std::exception& error) {
      throw Objection{{position, error.what(), {position, position + 1}, operands}};
    }
    for (const Argument* tensor : tensors) {
      if (tensor->is_written) state[tensor->storage] = operands[tensor->storage];
      if (!is_needed(tensor->storage, position + 1)) state.erase(tensor->storage);
    }
  }
  return state;
}

Snapshot Verification::by_compiler(Snapshot state, Range range) const {
  if (range.size() == 0) return state;
  Excerpt part = excerpt(trace_, range, [&](int slot) { return state.contains(slot); });
  std::vector<std::shared_ptr<Storage>> storages;
  for (const int slot : part.origins) {
    Memory contents;
    if (const auto found = state.find(slot); found != state.end())
      contents =
          trace_.slots()[slot].is_written ? found->second.copy().memory : found->second.memory;
    storages.push_back(std::make_shared<Storage>(
        trace_.length_of(slot) * size_of(trace_.slots()[slot].dtype), std::move(contents)));
    if (!is_needed(slot, range.end)) storages.back()->release();
  }
  const DeviceTrace copy(std::move(part.trace), std::move(storages));
  const std::vector<Slot>& slots = copy.slots();
  // Where a program refuses its operands, the framework's kernels take over.
  if (!runner_.run(*programs_.plan_for(copy, {}).plan, copy))
    return by_oracle(std::move(state), range);
  for (int i = 0; i < count(slots); ++i) {
    const int slot = part.origins[i];
    if (!is_needed(slot, range.end)) {
      state.erase(slot);
    } else if (slots[i].is_written) {
      state[slot] = block_of(slot, copy.storage(i).memory());
    }
  }
  return state;
}

/// A result that should cancel to zero is left with the rounding of its operands. The smallest
/// counts, since a product, such as a gradient, shrinks with any one factor.
double Verification::rounding_of_operands(const Snapshot& state, Range range) const {
  if (range.size() != 1) return 0;
  std::optional<double> smallest;
  for (const Argument* tensor : instructions_[range.begin].tensors()) {
    const auto found = state.find(tensor->storage);
    if (found == state.end() || !is_float(tensor->dtype)) continue;
    // At most 1, or huge operands would excuse anything.
    if (const double size = found->second.largest_magnitude(); size > 0)
      smallest = std::min(smallest.value_or(1), size);
  }
  return kRoundingPerTolerance * smallest.value_or(0);
}

/// A contraction may turn the outputs near a non-finite operand into NaN.
bool Verification::may_spread_nan(const Snapshot& state, Range range) const {
  if (range.size() != 1 || !instructions_[range.begin].may_lower) return false;
  const Excerpt part = excerpt(trace_, range, [](int) { return false; });
  const std::optional<Trial> trial = try_lowering(part.trace);
  return trial && trial->operations > 0 &&
         std::any_of(part.origins.begin(), part.origins.end(), [&](int slot) {
           return state.contains(slot) && !state.at(slot).are_finite();
         });
}

std::optional<Fault> Verification::judge(const Snapshot& got, const Snapshot& state,
                                         Range range) const {
  std::vector<Snapshot> nudged;
  const auto effect_of_nudges = [&](int slot, const Block& plain) {
    while (nudged.size() < 2) {
      Snapshot& outcome = nudged.emplace_back();
      try {
        outcome = by_oracle(state, range, nudged.size() == 1 ? 1 : -1);
      } catch (const Objection&) {
        continue;  // The nudge broke a condition of some kernel, and so tells nothing.
      }
    }
    double effect = 0;
    for (const Snapshot& outcome : nudged) {
      if (outcome.contains(slot))
        effect = std::max(effect, distance(outcome.at(slot), plain).largest);
    }
    return effect;
  };

  for (const auto& [slot, want] : by_oracle(state, range)) {
    const auto ours = got.find(slot);
    if (ours == got.end() || ours->second.memory == want.memory) continue;
    const double largest = distance(ours->second, want).largest;
    if (largest == 0) continue;
    const double tolerance = tolerance_of(want.dtype);
    double allowance = tolerance * want.largest_magnitude();
    if (largest <= allowance) continue;
    allowance += tolerance * rounding_of_operands(state, range) +
                 kNudgesAllowed * effect_of_nudges(slot, want);
    if (largest <= allowance || may_spread_nan(state, range)) continue;
    const Distance apart = distance(ours->second, want, allowance);
    return Fault{std::max(last_writer(trace_, slot, range.end), range.begin),
                 describe(ours->second, want, apart, allowance),
                 range,
                 state,
                 slot,
                 allowance};
  }
  return std::nullopt;
}

std::optional<Fault> Verification::fault_of_one_operator() const {
  Snapshot state = start_;
  for (int position = 0; position < trace_.size(); ++position) {
    const Range one = {position, position + 1};
    if (instructions_[position].may_lower) {
      if (std::optional<Fault> fault = judge(state, one)) return fault;
    }
    state = by_oracle(std::move(state), one);
  }
  return std::nullopt;
}

std::optional<Fault> Verification::fault_of_fusion() const {
  Snapshot state = start_;
  for (int begin = 0; begin < trace_.size() && judge(state, {begin, trace_.size()});) {
    const int end = bisect(begin, trace_.size(), [&](int at) {
      return judge(state, {begin, at}).has_value();
    });
    Snapshot after = by_compiler(state, {begin, end});
    // If the kernel agrees when it is given wick's own operands, it has only magnified rounding.
    if (judge(after, by_compiler(state, {begin, end - 1}), {end - 1, end})) {
      const auto from = [&](int at) { return judge(by_oracle(state, {begin, at}), {at, end}); };
      std::optional<Fault> fault = from(bisect(begin, end, [&](int at) { return !from(at); }) - 1);
      if (fault && fault->range.size() > 1) {
        fault->problem += text(". It is right by itself, and wrong when ", fault->range.size(),
                               " operators are compiled together");
        return fault;
      }
      // A library call by itself differs only in memory that it leaves undefined.
      if (fault && instructions_[end - 1].may_lower) return fault;
    }
    state = std::move(after);
    begin = end;
  }
  return std::nullopt;
}

std::optional<Fault> Verification::find_fault() {
  Snapshot outcome;
  for (int slot = 0; slot < count(is_held_); ++slot) {
    Storage& storage = trace_.storage(slot);
    if (is_held_[slot] && storage.has_memory())
      outcome[slot] = block_of(slot, contents_of(trace_, slot));
  }
  try {
    const Range whole = {0, trace_.size()};
    std::optional<Fault> symptom = judge(outcome, start_, whole);
    if (!symptom) return std::nullopt;
    if (std::optional<Fault> fault = fault_of_one_operator()) return fault;
    if (judge(start_, whole)) return fault_of_fusion();
    symptom->problem +=
        ". A new program on copies of the same operands is right, so the fault lies "
        "in what was cached or in a private layout, and the script may pass";
    return symptom;
  } catch (const Objection& objection) {
    return objection.fault;
  }
}

}  // namespace wick
