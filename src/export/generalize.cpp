#include "export/generalize.h"

#include <cmath>
#include <numeric>

#include "loader/numbers.h"
#include "lower/lower.h"
#include "support/error.h"

namespace wick::exporting {
namespace {

using format::Operation;
/// One number's value in each recording.
using History = Words;

constexpr int kMostFactors = 6;
// Any two lie on a line.
constexpr int kFewestPointsOfLine = 4;
// Of real scalars, such as a length's inverse square root.
constexpr std::array kExponents = {1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 0.25, -0.25};
// A few roundings of a double.
constexpr double kTolerance = 1e-14;

bool is_constant(const History& history) {
  return std::ranges::count(history, history[0]) == count(history);
}

class Matcher {
 public:
  Matcher(std::vector<format::Number>& formulas, const Words& candidates,
          const std::vector<Recording>& recordings)
      : formulas_(formulas) {
    std::vector<History> histories(candidates.size());
    for (const Recording& recording : recordings) {
      const loader::Numbers numbers(formulas, recording.sizes);
      for (int i = 0; i < count(candidates); ++i) histories[i].push_back(numbers[candidates[i]]);
    }
    for (int i = 0; i < count(candidates); ++i) {
      if (!is_constant(histories[i]) && known_.try_emplace(histories[i], candidates[i]).second)
        candidates_.emplace_back(histories[i], candidates[i]);
    }
  }

  /// Its place among the formulas.
  std::optional<int64_t> match(const History& history, int factors = kMostFactors) {
    if (const auto found = known_.find(history); found != known_.end()) return found->second;
    if (is_constant(history)) return known_[history] = add(Operation::Constant, history[0]);
    if (factors == 0 || hopeless_.contains({history, factors})) return std::nullopt;
    for (const auto& [values, formula] : candidates_) {
      if (const auto fraction = as_fraction_of(history, values, formula))
        return known_[history] = *fraction;
    }
    for (const auto& [values, formula] : candidates_) {
      if (const auto line = as_line_of(history, values, formula)) return known_[history] = *line;
    }
    for (const auto& [values, formula] : candidates_) {
      History rest;
      for (size_t i = 0; i < history.size() && values[i] != 0 && history[i] % values[i] == 0; ++i)
        rest.push_back(history[i] / values[i]);
      if (rest.size() < history.size()) continue;
      if (const std::optional<int64_t> other = match(rest, factors - 1))
        return known_[history] = add(Operation::Multiply, formula, *other);
    }
    if (factors == kMostFactors) {
      if (const auto shifted = as_shifted(history)) return known_[history] = *shifted;
    }
    hopeless_.insert({history, factors});
    return std::nullopt;
  }

  /// Of the bits of doubles. The scalar's number is its place among the formulas.
  std::optional<Scalar> match_real(const History& bits) const {
    for (const auto& [values, formula] : candidates_) {
      for (const double exponent : kExponents) {
        const auto power = [&](int64_t value) {
          return std::pow(static_cast<double>(value), exponent);
        };
        const auto at = std::ranges::find_if(values, std::identity()) - values.begin();
        const double factor = std::bit_cast<double>(bits[at]) / power(values[at]);
        if (std::ranges::equal(bits, values, [&](int64_t each, int64_t value) {
              const auto real = std::bit_cast<double>(each);
              return std::abs(factor * power(value) - real) <= kTolerance * std::abs(real);
            }))
          return Scalar{formula, true, factor, exponent};
      }
    }
    return std::nullopt;
  }

 private:
  int64_t add(Operation operation, int64_t a, int64_t b = 0) {
    formulas_.emplace_back(operation, a, b);
    return count(formulas_) - 1;
  }

  std::optional<int64_t> as_fraction_of(const History& history, const History& values,
                                        int64_t formula) {
    const auto at = std::ranges::find_if(values, std::identity()) - values.begin();
    const int64_t common = std::gcd(history[at], values[at]) * (values[at] < 0 ? -1 : 1);
    const int64_t above = history[at] / common;
    const int64_t below = values[at] / common;
    if (!std::ranges::equal(history, values, [&](int64_t own, int64_t value) {
          return static_cast<__int128>(own) * below == static_cast<__int128>(value) * above;
        }))
      return std::nullopt;
    if (below != 1) formula = add(Operation::Divide, formula, add(Operation::Constant, below));
    return add(Operation::Multiply, formula, add(Operation::Constant, above));
  }

  /// A multiple of the formula plus a constant, such as the place of a row's last element.
  std::optional<int64_t> as_line_of(const History& history, const History& values,
                                    int64_t formula) {
    if (count(std::set(values.begin(), values.end())) < kFewestPointsOfLine) return std::nullopt;
    const auto at = std::ranges::find_if(values, [&](int64_t each) { return each != values[0]; });
    const int64_t slope = (history[at - values.begin()] - history[0]) / (*at - values[0]);
    if (!std::ranges::equal(history, values, [&](int64_t own, int64_t value) {
          return own - history[0] == static_cast<__int128>(slope) * (value - values[0]);
        }))
      return std::nullopt;
    return add(Operation::Add, add(Operation::Multiply, formula, add(Operation::Constant, slope)),
               add(Operation::Constant, history[0] - slope * values[0]));
  }

  /// A product plus a constant, such as the place of one part of a loop's last state.
  std::optional<int64_t> as_shifted(History history) {
    int64_t step = 0;
    for (const int64_t each : history) step = std::gcd(step, each - history[0]);
    const int64_t shift = history[0] % step;
    if (shift == 0) return std::nullopt;
    for (int64_t& each : history) each -= shift;
    const std::optional<int64_t> product = match(history);
    if (!product) return std::nullopt;
    return add(Operation::Add, *product, add(Operation::Constant, shift));
  }

  std::vector<format::Number>& formulas_;
  std::vector<std::pair<History, int64_t>> candidates_;
  std::map<History, int64_t> known_;
  std::set<std::pair<History, int>> hopeless_;
};

/// The trace's extents, and then its outputs'.
Words numbers_of(const Recording& recording) {
  Words numbers = recording.trace.extents();
  for (const Words& shape : recording.output_shapes) numbers = joined(std::move(numbers), shape);
  return numbers;
}

/// Those that took the usual way. Others may have found a tensor contiguous by luck, or have an
/// extent of 1, whose stride is arbitrary.
std::vector<Recording> usual_among(const Source& source, std::vector<Recording> recordings) {
  const auto kind_of = [](const Recording& recording) {
    Words kind = numbers_of(recording);
    for (int64_t& number : kind) number = number <= 1;
    return joined(kind, recording.trace.structure());
  };
  std::map<Words, int> members;
  for (const Recording& recording : recordings) ++members[kind_of(recording)];
  const Recording usual = *std::ranges::max_element(recordings, {}, [&](const Recording& each) {
    const Words kind = kind_of(each);
    return std::tuple(members[kind], each.trace.size(), std::ranges::count(kind, 0));
  });
  const Words usual_kind = kind_of(usual);
  const auto refuse = [&](const Recording& other, const auto&... what) {
    fail("the model cannot be exported with these dynamic sizes: ", what..., " for ",
         source.describe(usual.sizes), " than for ", source.describe(other.sizes));
  };
  for (const Recording& other : recordings) {
    const Trace& trace = other.trace;
    const Words& words = trace.structure();
    if (trace.operators() == usual.trace.operators() && words != usual.trace.structure()) {
      const auto place = std::ranges::mismatch(words, usual.trace.structure()).in1 - words.begin();
      refuse(other, trace.decode(trace.instruction_with_word(static_cast<int>(place))).op->name,
             " has other arguments");
    }
    if (trace.structure() == usual.trace.structure() && other.storages != usual.storages)
      refuse(other, "an operator has other constants");
    if (members[usual_kind] == 1 && count(recordings) > 2 && kind_of(other) != usual_kind)
      refuse(other, "it makes other calls");
  }
  std::erase_if(recordings, [&](const Recording& each) { return kind_of(each) != usual_kind; });
  return recordings;
}

Graph lower_with(const Recording& recording, const Shape& extents) {
  std::vector<bool> outputs;
  for (const Slot& slot : recording.trace.slots())
    outputs.push_back(slot.is_written && recording.storages[outputs.size()] >= 0);
  return lower(recording.trace, extents, outputs);
}

/// `places` says which formula each of its numbers has, and `scalars` have such a place too.
Lowered lower_family(const Recording& recording, const Words& places, std::vector<Scalar> scalars,
                     const Shape& formulas) {
  Shape extents;
  // As on any tape, 0 and 1 are constants.
  for (const int64_t place : places)
    extents.push_back(formulas[place].hint() > 1 ? formulas[place] : formulas[place].fixed());
  Lowered lowered{lower_with(recording, extents)};
  for (Node& node : lowered.graph.nodes) {
    if (node.op == Op::Input) node.immediate = recording.storages[node.immediate];
  }
  for (Output& output : lowered.graph.outputs) output.storage = recording.storages[output.storage];
  for (int next = count(recording.trace.extents()); const Words& shape : recording.output_shapes) {
    lowered.output_shapes.push_back(part(extents, next, next + count(shape)));
    next += count(shape);
  }
  for (Scalar& scalar : scalars) scalar.number = formulas[scalar.number.hint()];
  lowered.scalars = std::move(scalars);
  return lowered;
}

/// From a list for each recording to one for each number.
template <typename Numbers>
std::vector<History> histories_of(const std::vector<Recording>& recordings,
                                  const Numbers& numbers) {
  std::vector<History> histories(numbers(recordings[0]).size());
  for (const Recording& recording : recordings) {
    for (size_t i = 0; const int64_t number : numbers(recording)) histories[i++].push_back(number);
  }
  return histories;
}

/// The usual way must serve the sizes of the recordings that took another. It may not if their
/// outputs have other shapes than it gives, or if a candidate changes only there.
void require_generality(const Source& source, const std::vector<Recording>& recordings,
                        const std::vector<Recording>& alike,
                        const std::vector<format::Number>& formulas, Words candidates,
                        const Words& outputs) {
  const loader::Numbers first(formulas, alike[0].sizes);
  const auto agrees_at = [&](const Recording& recording) {
    return [&first, numbers = loader::Numbers(formulas, recording.sizes)](int64_t candidate) {
      return numbers[candidate] == first[candidate];
    };
  };
  for (const Recording& recording : alike)
    std::erase_if(candidates, std::not_fn(agrees_at(recording)));
  for (const Recording& recording : recordings) {
    const loader::Numbers numbers(formulas, recording.sizes);
    const Words shapes = part(numbers_of(recording), count(recording.trace.extents()));
    if (!std::ranges::all_of(candidates, agrees_at(recording)) ||
        !std::ranges::equal(shapes, outputs, {}, {},
                            [&](int64_t place) { return numbers[place]; })) {
      fail("the model cannot be exported with these dynamic sizes: it makes other calls for ",
           source.describe(recording.sizes), " than for ", source.describe(alike[0].sizes));
    }
  }
}

}  // namespace

std::vector<int> library_calls_in(const Recording& recording) {
  const Words& extents = recording.trace.extents();
  std::vector<int> calls;
  const Graph graph = lower_with(recording, {extents.begin(), extents.end()});
  for (const Node& node : graph.nodes) {
    if (node.op == Op::Library) calls.push_back(static_cast<int>(node.immediate));
  }
  return calls;
}

Family generalize(const Source& source, Box box, std::vector<Recording> recordings,
                  std::vector<format::Number> formulas, const Words& candidates) {
  std::vector<Recording> usual = usual_among(source, recordings);
  Recording& first = usual[0];
  std::vector<Recording> alike;
  std::ranges::copy_if(recordings, std::back_inserter(alike), [&](const Recording& each) {
    return each.trace.structure() == first.trace.structure();
  });
  // A padding of 0 or 1 looks constant in the usual ones, so the others have their say first.
  Matcher wide(formulas, candidates, alike);
  Matcher narrow(formulas, candidates, usual);
  const auto refuse = [&](const char* kind, int position) {
    fail("the model cannot be exported with these dynamic sizes: ", kind, " of ",
         first.trace.decode(position).op->name,
         " depends on them in a way that wick cannot follow");
  };
  Words places;
  const std::vector<History> usual_histories = histories_of(usual, numbers_of);
  for (const History& history : histories_of(alike, numbers_of)) {
    std::optional<int64_t> place = wide.match(history);
    if (!place) place = narrow.match(usual_histories[places.size()]);
    if (!place) refuse("a shape", first.trace.instruction_with_extent(count(places)));
    places.push_back(*place);
  }
  require_generality(source, recordings, alike, formulas, candidates,
                     part(places, count(first.trace.extents())));
  std::vector<Scalar> scalars;
  std::map<History, int64_t> distinct;
  Words keys;
  for (const History& history : histories_of(
           alike, [](const Recording& each) -> const Words& { return each.trace.parameters(); })) {
    const std::optional<int64_t> place = wide.match(history);
    const std::optional<Scalar> scalar = place ? Scalar{*place} : wide.match_real(history);
    if (!scalar) refuse("a scalar", first.trace.instruction_with_parameter(count(scalars)));
    scalars.push_back(*scalar);
    keys.push_back(distinct.try_emplace(history, count(distinct)).first->second);
  }
  first.trace.join_parameters(keys);
  return {std::move(box), "", std::move(formulas),
          std::bind_front(lower_family, std::move(first), std::move(places), std::move(scalars))};
}

}  // namespace wick::exporting
