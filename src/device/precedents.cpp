#include "device/precedents.h"

#include <algorithm>

namespace wick {
namespace {

using Role = Port::Role;

// A step may be cut into a few traces, and a server may have a few shapes.
constexpr size_t kMostEntries = 8;
// After the first. Any one run may be slow by chance, or pack its weights.
constexpr int kRunsToConfirm = 2;
constexpr int kHighestPenalty = 256;
// Outputs are allocated at the start, when those of the last step may still be alive.
constexpr int64_t kMostFreshBytes = int64_t{64} << 20;

int slots_needed(const Port& port, const Executable& plan) {
  if (port.role == Role::Existing) return port.number + 1;
  int slots = 0;
  if (port.role != Role::Kept) return slots;
  const Executable& recipe = *plan.recipes[port.number];
  for (const Port& source : recipe.interface().ports)
    slots = std::max(slots, slots_needed(source, recipe));
  return slots;
}

}  // namespace

Precedent::Precedent(std::shared_ptr<const Executable> plan, const Trace& trace, int64_t settings)
    : plan_(std::move(plan)),
      settings_(settings),
      structure_(trace.structure()),
      parameters_(count(trace.parameters())) {
  for (const Slot& slot : trace.slots()) {
    reaches_.push_back({trace.length_of(count(reaches_)), slot.start > 0});
    reads_private_layout_ |= slot.layout_at >= 0 || slot.spacing_at >= 0;
  }
  for (const Port& port : plan_->interface().ports) {
    if (port.role == Role::Fresh) fresh_bytes_ += port.bytes;
    if (port.role == Role::Existing) first_write_ = std::min(first_write_, port.first_write);
    if (port.role == Role::Existing || port.role == Role::Kept)
      awaited_.push_back({port, slots_needed(port, *plan_)});
  }
  std::ranges::sort(awaited_, {}, [](const Awaited& each) { return each.port.first_use; });
}

bool Precedent::is_promising() const {
  const int steps = awaited_.empty() ? 0 : awaited_.back().port.first_use;
  return first_write_ > steps / 4 && fresh_bytes_ <= kMostFreshBytes && !reads_private_layout_;
}

bool Precedent::is_followed_by(const DeviceTrace& trace, Progress& progress) const {
  const Words& words = trace.structure();
  if (words.size() > structure_.size() ||
      !std::equal(words.begin() + progress.words, words.end(), structure_.begin() + progress.words))
    return false;
  progress.words = count(words);
  for (int& number = progress.slots; number < count(trace.slots()); ++number) {
    const Slot& slot = trace.slots()[number];
    const Storage& storage = trace.storage(number);
    const auto [length, is_window] = reaches_[number];
    if (is_window ? slot.lowest_offset + length > trace.length_of(number)
                  : storage.bytes() != length * size_of(slot.dtype))
      return false;
    if (storage.private_layout() || storage.spacing()) return false;
  }
  return true;
}

int Precedent::limit_with(int ports, int parameters) const {
  const std::vector<int>& parameter_uses = plan_->interface().first_parameter_uses;
  return std::min({first_write_, ports < count(awaited_) ? awaited_[ports].port.first_use : kNoStep,
                   parameters < count(parameter_uses) ? parameter_uses[parameters] : kNoStep});
}

void Precedents::note(const std::shared_ptr<const Executable>& plan, const Trace& trace,
                      int64_t settings, bool would_have_paid) {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return !entry.plan.owner_before(plan) && !plan.owner_before(entry.plan);
  });
  if (found == entries_.end()) {
    if (!would_have_paid) return;
    if (entries_.size() == kMostEntries) entries_.pop_back();
    entries_.push_front({.plan = plan, .runs_owed = kRunsToConfirm});
    return;
  }
  entries_.splice(entries_.begin(), entries_, found);
  int& owed = found->runs_owed;
  owed = would_have_paid ? std::max(owed - 1, 0) : std::max(owed, kRunsToConfirm + 1);
  if (owed == 0 && (!found->precedent || found->precedent->settings() != settings))
    found->precedent.emplace(plan, trace, settings);
}

const Precedent* Precedents::find(const DeviceTrace& trace, int64_t settings) {
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    const std::optional<Precedent>& precedent = entry->precedent;
    Precedent::Progress progress;
    if (precedent && entry->runs_owed == 0 && precedent->settings() == settings &&
        precedent->is_promising() && precedent->is_followed_by(trace, progress)) {
      entries_.splice(entries_.begin(), entries_, entry);
      return &*precedent;
    }
  }
  return nullptr;
}

void Precedents::distrust() {
  Entry& entry = entries_.front();
  entry.runs_owed = entry.penalty = std::min(2 * entry.penalty, kHighestPenalty);
}

void Precedents::trust() {
  int& penalty = entries_.front().penalty;
  penalty = std::max(penalty - 1, 1);
}

}  // namespace wick
