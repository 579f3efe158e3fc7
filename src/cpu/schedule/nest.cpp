#include "cpu/schedule/nest.h"

#include <algorithm>
#include <utility>

#include "ir/dots.h"
#include "support/error.h"

namespace wick {
namespace {

using Kind = Term::Kind;

// Past these, a kernel saves little more memory traffic but spills registers and compiles slowly.
constexpr int kMostTerms = 192;
constexpr int kMostAccesses = 24;
constexpr int kMostOriginsInName = 6;

bool can_merge(const Nest& nest) {
  return !nest.is_transfer &&
         std::none_of(nest.terms.begin(), nest.terms.end(),
                      [](const Term& term) { return term.kind == Kind::Scan || term.scatters(); });
}

/// The same work over another domain. `map` leads from that to the present one.
std::optional<Nest> reindexed(Nest nest, const View& map) {
  if (nest.contraction && (map.rank() == 0 || map.shape.back() != nest.domain.back()))
    return std::nullopt;
  const std::optional<View> parallel = compose(map, nest.parallel_view());
  if (!parallel) return std::nullopt;
  for (Access& access : nest.accesses) {
    std::optional<View> view = compose(map, access.view);
    if (!view) return std::nullopt;
    access.view = std::move(*view);
  }
  nest.domain = map.shape;
  nest.serial.assign(map.rank(), false);
  for (int axis = 0; axis < map.rank(); ++axis)
    nest.serial[axis] = map.shape[axis] != 1 && parallel->strides[axis] == 0;
  return nest;
}

/// Reorders the outer axes of `nest` as they lie in what `producer` has stored for it. A transpose
/// that keeps the innermost axis then costs the producer nothing but other addresses.
Nest in_order_of_producer(Nest nest, const Nest& producer) {
  const auto produced =
      std::find_if(nest.accesses.begin(), nest.accesses.end(), [&](const Access& access) {
        return std::any_of(producer.terms.begin(), producer.terms.end(), [&](const Term& term) {
          return term.kind == Kind::Store && producer.accesses[term.access].buffer == access.buffer;
        });
      });
  if (nest.has_serial_axes() || nest.domain.empty() || produced == nest.accesses.end()) return nest;
  const Axes order = produced->view.memory_order();
  const auto innermost = std::find_if(nest.domain.rbegin(), nest.domain.rend(),
                                      [](const Extent& extent) { return extent != 1; });
  const int64_t last = nest.domain.rend() - innermost - 1;
  if (last < 0 || order[last] != last) return nest;
  nest.domain = permuted(nest.domain, order);
  for (Access& access : nest.accesses) access.view = access.view.permuted(order);
  return nest;
}

/// Appends `next`, which has the same domain. What it loads of `first` comes from registers.
std::optional<Nest> append(Nest first, const Nest& next) {
  if (next.has_serial_axes()) {
    if (first.contraction || (first.has_serial_axes() && first.serial != next.serial))
      return std::nullopt;
    first.serial = next.serial;
  }
  const Terms earlier = first.terms;
  std::vector<int> moved;
  for (Term term : next.terms) {
    for (int& operand : term.operands) operand = moved[operand];
    bool is_stored = false;
    int forwarded = -1;
    for (const Term& store : earlier) {
      if (term.kind != Kind::Load || store.kind != Kind::Store) continue;
      const Access& written = first.accesses[store.access];
      const Access& read = next.accesses[term.access];
      if (written.buffer != read.buffer) continue;
      is_stored = true;
      if (term.operands.empty() && same_positions(written.view, read.view))
        forwarded = store.operands[0];
    }
    if (is_stored && forwarded < 0) return std::nullopt;
    if (!is_stored && term.access >= 0) term.access = first.add(next.accesses[term.access]);
    moved.push_back(is_stored ? forwarded : first.add(term));
  }
  for (const std::string_view origin : next.origins) first.add_origin(origin);
  return first;
}

}  // namespace

int Nest::add(const Access& access) {
  // A product's operands move along more axes than their views show, so they equal nothing.
  for (int i = contraction ? contraction->operands : 0; i < count(accesses); ++i) {
    const Access& known = accesses[i];
    if (known.buffer == access.buffer && known.index_strides == access.index_strides &&
        known.index_bounds == access.index_bounds && same_positions(known.view, access.view)) {
      return i;
    }
  }
  accesses.push_back(access);
  return count(accesses) - 1;
}

int Nest::add(const Term& term) {
  const auto position = std::find(terms.begin(), terms.end(), term) - terms.begin();
  if (position == count(terms)) terms.push_back(term);
  return static_cast<int>(position);
}

void Nest::add_origin(std::string_view origin) {
  if (!origin.empty() && std::find(origins.begin(), origins.end(), origin) == origins.end())
    origins.push_back(origin);
}

bool Nest::has_serial_axes() const {
  return std::find(serial.begin(), serial.end(), true) != serial.end();
}

bool Nest::is_copy() const {
  return count(terms) == 2 && terms[0].kind == Kind::Load && !terms[1].scatters();
}

View Nest::parallel_view() const {
  Shape parallel = domain;
  for (int axis = 0; axis < count(domain); ++axis) {
    if (serial[axis]) parallel[axis] = 1;
  }
  return {domain, View::contiguous(parallel).strides, 0};
}

void Nest::prune() {
  std::vector<bool> needed(terms.size());
  for (int i = count(terms) - 1; i >= 0; --i) {
    if (!needed[i] && terms[i].kind != Kind::Store) continue;
    needed[i] = true;
    for (const int operand : terms[i].operands) needed[operand] = true;
  }
  const Terms old_terms = std::exchange(terms, {});
  const std::vector<Access> old_accesses = accesses;
  if (contraction && !needed[0]) contraction.reset();
  accesses.resize(contraction ? contraction->operands : 0);
  std::vector<int> moved(old_terms.size());
  for (int i = 0; i < count(old_terms); ++i) {
    if (!needed[i]) continue;
    Term term = old_terms[i];
    for (int& operand : term.operands) operand = moved[operand];
    if (term.access >= 0) term.access = add(old_accesses[term.access]);
    moved[i] = add(term);
  }
}

std::string Nest::name() const { return kernel_name(origins); }

std::string kernel_name(const std::vector<std::string_view>& origins) {
  std::vector<std::string_view> words;
  for (std::string_view origin : part(origins, 0, std::min(count(origins), kMostOriginsInName))) {
    origin = origin.substr(origin.rfind(':') + 1);
    origin = origin.substr(0, origin.find('.'));
    while (origin.starts_with('_')) origin.remove_prefix(1);
    while (origin.ends_with('_')) origin.remove_suffix(1);
    if (origin.starts_with("native_")) origin.remove_prefix(origin.find('_') + 1);
    if (std::find(words.begin(), words.end(), origin) == words.end()) words.push_back(origin);
  }
  return words.empty() ? "copy" : join(words, "_");
}

void set_contraction(Nest& nest, const Node& product, std::vector<Access> operands,
                     DType left_dtype, DType right_dtype) {
  Access& left = operands[Contraction::kLeft];
  Access& right = operands[Contraction::kRight];
  const int outer = product.op == Op::Winograd ? 0 : count(product.shape) - 1;
  if ((product.op == Op::Depthwise || product.op == Op::Winograd) && left.view.shape.back() != 1 &&
      left.view.strides.back() != 1) {
    fail("the channels of a convolution's input are not innermost");
  }
  if (product.op == Op::Depthwise) {
    left.view.shape.pop_back();
    left.view.strides.pop_back();
  }
  Contraction contraction{product.op,
                          part(left.view.shape, outer),
                          part(left.view.strides, outer),
                          left_dtype,
                          right_dtype,
                          product.op == Op::Contract && (product.immediate & kNibbles) != 0,
                          product.op == Op::Contract && (product.immediate & kPairs) != 0};
  if (product.op == Op::Contract && (is_dotted(left_dtype) || contraction.has_nibbles) &&
      left.view.strides.back() != 1)
    fail("the terms of a word are not adjacent");
  if (product.op == Op::Winograd) {
    const auto taps = [&](int axis) {
      return static_cast<int>((left.view.shape[axis] - product.shape[axis] + 1).fixed());
    };
    contraction.tiling = {static_cast<int>(product.immediate), {taps(1), taps(2)}};
    contraction.transforms_weights = right.view.rank() != 4;
  }
  if (product.op == Op::RaggedMatmul) {
    contraction.matrices = {right.view.shape[0], std::exchange(right.view.strides[0], 0),
                            std::exchange(operands[Contraction::kEnds].view.strides[0], 0)};
  }
  const View panels{part(right.view.shape, outer), part(right.view.strides, outer), 0};
  if (panels.rank() == (product.op == Op::Winograd ? 3 : 2)) {
    contraction.right_strides = panels.strides;
  } else if (panels.is_contiguous()) {
    contraction.panel_width = static_cast<int>(panels.shape.back().fixed());
  } else {
    fail("the right operand of a contraction is not packed");
  }
  contraction.operands = count(operands);
  nest.contraction = std::move(contraction);
  for (const Access& operand : operands) {
    Shape strides = part(operand.view.strides, 0, outer);
    strides.resize(nest.domain.size());
    nest.accesses.push_back({operand.buffer, {nest.domain, strides, operand.view.offset}});
  }
}

std::optional<Nest> merge(const Nest& first, const Nest& next) {
  if (next.contraction || !can_merge(first) || !can_merge(next) ||
      count(first.terms) + count(next.terms) > kMostTerms ||
      count(first.accesses) + count(next.accesses) > kMostAccesses) {
    return std::nullopt;
  }
  if (coincide(numel(first.domain), numel(next.domain))) {
    const Nest aligned = in_order_of_producer(next, first);
    // Either domain may have split an axis that the other has whole.
    if (const auto moved = reindexed(aligned, View::contiguous(first.domain)))
      return append(first, *moved);
    if (const auto moved = reindexed(first, View::contiguous(aligned.domain)))
      return append(*moved, aligned);
    return std::nullopt;
  }
  // Work on the results of a reduction happens once for each of them.
  if (!first.has_serial_axes() || next.has_serial_axes()) return std::nullopt;
  Extent results = 1;
  for (int axis = 0; axis < count(first.domain); ++axis)
    results *= first.serial[axis] ? 1 : first.domain[axis];
  const auto moved =
      coincide(results, numel(next.domain)) ? reindexed(next, first.parallel_view()) : std::nullopt;
  return moved ? append(first, *moved) : std::nullopt;
}

}  // namespace wick
