#include "trace/trace.h"

#include <algorithm>
#include <unordered_map>

namespace wick {
namespace {

using Kind = Argument::Kind;

/// Most arguments are one word of structure: a kind and three small fields.
struct Header {
  Kind kind;
  uint8_t flag = 0;
  uint16_t small = 0;
  int32_t large = 0;
};

// The flags of an instruction.
constexpr uint8_t kMayLower = 1;
constexpr uint8_t kConvolvesDirectly = 2;

int64_t word(Header header) { return std::bit_cast<int64_t>(header); }

void collect_tensors(const std::vector<Argument>& arguments,
                     std::vector<const Argument*>& tensors) {
  for (const Argument& argument : arguments) {
    if (argument.is_tensor()) tensors.push_back(&argument);
    if (!argument.items.empty()) collect_tensors(argument.items, tensors);
  }
}

}  // namespace

std::vector<const Argument*> Instruction::tensors() const {
  std::vector<const Argument*> found;
  found.reserve(arguments.size());
  collect_tensors(arguments, found);
  return found;
}

std::vector<const Argument*> Instruction::destinations() const {
  std::vector<const Argument*> found;
  for (const Argument& result : results) found.push_back(&result);
  for (const Argument* tensor : tensors()) {
    if (tensor->is_written) found.push_back(tensor);
  }
  return found;
}

template <typename Extents>
class Trace::Decoder {
 public:
  Decoder(const Trace& trace, int position, const Extents& extents)
      : trace_(trace), extents_(extents), at_(trace.starts_[position]) {}

  Instruction instruction() {
    const auto* op = std::bit_cast<const Operator*>(next());
    const auto counts = std::bit_cast<Header>(next());
    return {op,
            (counts.flag & kMayLower) != 0,
            (counts.flag & kConvolvesDirectly) != 0,
            static_cast<DType>(next()),
            arguments(counts.small),
            arguments(counts.large)};
  }

 private:
  int64_t next() { return trace_.structure_[at_.structure++]; }
  Extent extent() { return extents_[at_.extents++]; }
  Shape shape(int rank) {
    at_.extents += rank;
    return {extents_.begin() + at_.extents - rank, extents_.begin() + at_.extents};
  }

  std::vector<Argument> arguments(int64_t length) {
    std::vector<Argument> list(length);
    for (Argument& argument : list) read(argument);
    return list;
  }

  void read(Argument& argument) {
    const auto [kind, flag, small, large] = std::bit_cast<Header>(next());
    argument.kind = kind;
    switch (kind) {
      case Kind::Tensor:
        argument.storage = large;
        argument.dtype = trace_.slots_[large].dtype;
        argument.is_written = flag != 0;
        argument.view = {shape(small), shape(small), extent()};
        break;
      case Kind::Scalar:
        argument.dtype = static_cast<DType>(small);
        argument.form = static_cast<Argument::Form>(large);
        if (flag == 0) argument.parameter = at_.parameters++;
        if (flag == 0 && !trace_.first_equals_.empty())
          argument.parameter = trace_.first_equals_[argument.parameter];
        argument.bits = flag == 0 ? trace_.parameters_[argument.parameter] : next();
        break;
      case Kind::Extent:
        argument.extent = extent();
        break;
      case Kind::Text:
        for (int i = 0; i < large; ++i) argument.text.push_back(static_cast<char>(next()));
        break;
      case Kind::List:
        argument.items = arguments(next());
        break;
      default:
        argument.bits = next();
    }
  }

  const Trace& trace_;
  const Extents& extents_;
  Cursor at_;
};

Instruction Trace::decode(int position) const {
  return Decoder(*this, position, extents_).instruction();
}

Instruction Trace::decode(int position, const Shape& extents) const {
  return Decoder(*this, position, extents).instruction();
}

int Trace::instruction_at(int Cursor::*array, int place) const {
  const int last =
      static_cast<int>(std::ranges::upper_bound(starts_, place, {}, array) - starts_.begin()) - 1;
  // A slot is added just before the instruction that first uses it.
  const bool is_slot =
      array == &Cursor::extents && std::ranges::count(slots_, place, &Slot::length_at) > 0;
  return std::clamp(last + is_slot, 0, size() - 1);
}

Words Trace::operators() const {
  Words ids;
  for (const Cursor& start : starts_) ids.push_back(structure_[start.structure]);
  return ids;
}

int Trace::add_slot(DType dtype, int64_t length, bool existed) {
  // Negative, so that it cannot be mistaken for the operator that starts an instruction.
  structure_.push_back(word({Kind::None, existed, static_cast<uint16_t>(dtype), -1}));
  slots_.push_back({.dtype = dtype, .existed = existed, .length_at = count(extents_)});
  extents_.push_back(length);
  return count(slots_) - 1;
}

void Trace::begin(const Operator& op, bool may_lower, DType common_type, int arguments, int results,
                  bool convolves_directly) {
  const uint8_t flags = (may_lower ? kMayLower : 0) | (convolves_directly ? kConvolvesDirectly : 0);
  may_fail_ |= op.may_fail;
  starts_.push_back({count(structure_), count(extents_), count(parameters_)});
  structure_.push_back(std::bit_cast<int64_t>(&op));
  structure_.push_back(word({Kind::None, flags, static_cast<uint16_t>(arguments), results}));
  structure_.push_back(static_cast<int64_t>(common_type));
}

void Trace::tensor(int slot, std::span<const int64_t> shape, std::span<const int64_t> strides,
                   int64_t offset, bool is_written) {
  slots_[slot].is_written |= is_written;
  structure_.push_back(word({Kind::Tensor, is_written, static_cast<uint16_t>(shape.size()), slot}));
  // For so few words, `insert` takes longer.
  for (const std::span<const int64_t> numbers : {shape, strides}) {
    for (const int64_t number : numbers) extents_.push_back(number);
  }
  slots_[slot].lowest_offset = std::min(slots_[slot].lowest_offset, offset);
  if (offset > 0 && slots_[slot].existed) shifted_.push_back({slot, count(shape), count(extents_)});
  extents_.push_back(offset);
}

void Trace::scalar(Literal value, Argument::Form form, bool is_structural) {
  structure_.push_back(word({Kind::Scalar, is_structural, static_cast<uint16_t>(value.dtype),
                             static_cast<int32_t>(form)}));
  (is_structural ? structure_ : parameters_).push_back(value.bits);
}

void Trace::plain(Kind kind, int64_t bits) {
  structure_.push_back(word({kind}));
  structure_.push_back(bits);
}

void Trace::extent(int64_t value) {
  structure_.push_back(word({Kind::Extent}));
  extents_.push_back(value);
}

void Trace::text(std::string_view characters) {
  structure_.push_back(word({Kind::Text, 0, 0, count(characters)}));
  structure_.insert(structure_.end(), characters.begin(), characters.end());
}

void Trace::expect_change(int slot) {
  slots_[slot].is_changing = true;
  structure_.push_back(word({Kind::None, 1, 0, -2 - slot}));
}

void Trace::expect_updates() {
  for (int number = 0; has_backward_ && number < count(slots_); ++number) {
    const Slot& slot = slots_[number];
    if (slot.requires_gradient && slot.existed && !slot.is_written) expect_change(number);
  }
}

void Trace::note_private_layout(int slot, int64_t rows, int64_t columns) {
  // Negative like a new slot's word, and unlike any of those.
  structure_.push_back(word({Kind::None, 0, 0, -2 - slot}));
  slots_[slot].layout_at = count(extents_);
  extents_.insert(extents_.end(), {rows, columns});
}

void Trace::note_growth(int shorter, int longer, int64_t rows, int64_t pitch) {
  structure_.insert(structure_.end(), {word({Kind::None, 2, 0, -2 - shorter}), longer});
  slots_[longer].grows_from = shorter;
  slots_[shorter].spacing_at = count(extents_);
  extents_.insert(extents_.end(), {rows, pitch});
}

void Trace::join_parameters(const Words& keys) {
  std::unordered_map<int64_t, int> firsts;
  for (const int64_t key : keys)
    first_equals_.push_back(firsts.try_emplace(key, count(first_equals_)).first->second);
  structure_.push_back(word({Kind::None, 3, 0, -2}));
  append_list(structure_, first_equals_);
}

void Trace::narrow_to_windows() {
  for (const auto [number, rank, offset_at] : shifted_) {
    const std::span shape(&extents_[offset_at] - 2 * int64_t{rank}, rank);
    const std::span strides(shape.data() + rank, rank);
    if (std::ranges::count(shape, 0) > 0) continue;
    int64_t last = extents_[offset_at];
    for (int axis = 0; axis < rank; ++axis) last += (shape[axis] - 1) * strides[axis];
    slots_[number].end = std::max(slots_[number].end, last + 1);
  }
  for (const auto [number, rank, offset_at] : shifted_) {
    Slot& slot = slots_[number];
    int64_t& length = extents_[slot.length_at];
    if (const int64_t reach = slot.end - slot.lowest_offset;
        slot.start == 0 && slot.lowest_offset > 0 && slot.layout_at < 0 && reach > 0 &&
        2 * reach <= length && (!slot.has_pairs || slot.lowest_offset % 2 == 0)) {
      slot.start = slot.lowest_offset;
      length = reach;
    }
    extents_[offset_at] -= slot.start;
  }
}

void Trace::clear() {
  structure_.clear();
  extents_.clear();
  parameters_.clear();
  slots_.clear();
  starts_.clear();
  shifted_.clear();
  first_equals_.clear();
  may_fail_ = false;
  has_backward_ = false;
}

}  // namespace wick
