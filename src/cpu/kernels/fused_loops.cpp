// The generator for elementwise work, gathers, scatters, reductions and scans.
//
// The parallel axes come first and are shared among threads. The serial axes are swept inside
// them, once for each stage of reductions: a layer norm sweeps its row for the mean, for the
// variance and for the result, while the row stays in cache. The lanes run along the last
// parallel axis or along the last serial one. A scatter of rows has no state to carry, so its
// serial axes go outside the lanes' one, and each row is read in one piece. Where rows are too
// short for all threads, each also takes only the rows that land in its own part of the target. So
// every element gets its terms in order, and no two threads meet.

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "cpu/kernels/evaluator.h"
#include "cpu/kernels/generators.h"
#include "cpu/model/tiles.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;
using Kind = Term::Kind;

// An f32 accumulator takes at most this many terms. Longer sums run in f64, to beat eager's error.
constexpr int64_t kLongestNarrowSum = 32;
// An f64 accumulator has no wider type to go to. After this many terms it joins a total.
constexpr int64_t kLongestWideSum = 1024;
// Independent accumulators hide the latency of a light reduction, at the price of more code.
constexpr int kAccumulators = 4;

constexpr int64_t kManyShortRows = 4096;
// Each reads every index, and its branch on that is hard to foresee.
constexpr int64_t kFewestOwners = 2;
// For each lane. Processors differ several times over; these lie between them.
constexpr double kGatherCycles = 1.5;
constexpr double kScatterCycles = 3;

struct Shaping {
  int parallel_rank = 0;
  int vector_axis = 0;
  int lanes = 1;
  int unroll = 1;
  bool widens_sums = false;
  bool sums_in_blocks = false;
  bool scatters_rows = false;
  bool has_owners = false;
};

template <typename Number>
struct Arguments {
  NestArguments<Number> nest;
  // If the lanes run along a parallel axis: a task's part of that axis, and how many it has.
  Number chunk;
  Number chunks;
  Number owners;  // Of the parts of a scatter's target.
};

class Generator {
 public:
  Generator(loops::Builder& builder, const Arguments<Reg>& arguments, const Form& form,
            const Shaping& shaping)
      : builder_(builder),
        arguments_(arguments),
        form_(form),
        shaping_(shaping),
        operands_(builder, form, arguments.nest) {
    std::vector<int> stages;
    int inner_stage = 0;
    for (int id = 0; id < count(form.terms); ++id) {
      const Term& term = form.terms[id];
      int stage = 0;
      for (const int operand : term.operands) stage = std::max(stage, stages[operand]);
      if (term.kind == Kind::Reduce || term.kind == Kind::Scan) {
        folds_.resize(std::max(count(folds_), stage + 1));
        folds_[stage].push_back(id);
      }
      if (term.kind == Kind::Store) {
        (is_inner(term) ? inner_stores_ : outer_stores_).push_back(id);
        if (is_inner(term)) inner_stage = std::max(inner_stage, stage + 1);
      }
      stages.push_back(term.kind == Kind::Reduce ? stage + 1 : stage);
    }
    folds_.resize(std::max(count(folds_), inner_stage));
  }

  void generate() {
    const int last = shaping_.parallel_rank - 1;
    const Reg chunk = arguments_.chunk;
    Regs grid = part(operands_.extents(), 0, last + 1);
    if (shaping_.vector_axis == last) grid[last] = arguments_.chunks;
    if (shaping_.has_owners) grid.push_back(arguments_.owners);
    for_each_index(builder_, builder_.begin(), builder_.end(), grid, [&](Reg, const Regs& index) {
      const Regs task = part(index, 0, last + 1);
      if (shaping_.vector_axis != last) return emit_point({task});
      const Reg begin = task[last] * chunk;
      const Reg end = minimum(begin + chunk, operands_.extents()[last]);
      const Regs outer = part(task, 0, last);
      const auto along_chunk = [&](const std::function<void(const Point&)>& emit) {
        const auto at = [&](const Point& point, const Regs&) {
          emit(point);
          return Regs{};
        };
        tail_loop(outer, body_loop(outer, begin, end, {}, at).first, end, {}, at);
      };
      if (!shaping_.scatters_rows) return along_chunk([&](const Point& at) { emit_point(at); });
      sweep({task}, {}, {}, [&](const Point& row, const Regs&) {
        const auto scatter = [&] {
          along_chunk([&](Point at) {
            at.coordinates = joined(at.coordinates, part(row.coordinates, last + 1));
            Evaluator(builder_, form_, operands_, at, {}).store(inner_stores_);
          });
        };
        shaping_.has_owners ? builder_.branch(is_owned(row, index.back()), scatter, [] {})
                            : scatter();
        return Regs{};
      });
    });
  }

 private:
  using Body = std::function<Regs(const Point&, const Regs& accumulators)>;

  Reg is_owned(const Point& row, Reg owner) {
    const Term& store = form_.terms[inner_stores_[0]];
    const Reg share =
        (operands_[store.access].index_bounds[0] + arguments_.owners - 1) / arguments_.owners;
    const Reg place =
        Evaluator(builder_, form_, operands_, row, {}).value(store.operands[1]) - owner * share;
    return (place >= 0) & (place < share);
  }

  bool is_inner(const Term& store) const {
    const auto serial = std::span(form_.strides[store.access]).subspan(shaping_.parallel_rank);
    return !serial.empty() && (store.scatters() || std::count(serial.begin(), serial.end(),
                                                              Stride::Zero) < count(serial));
  }

  /// A loop whose variables are the accumulators of `folds`.
  Regs fold_loop(Reg begin, Reg end, int64_t step, const std::vector<int>& folds,
                 const Regs& initial, const std::function<Regs(Reg, const Regs&)>& body) {
    if (!shaping_.sums_in_blocks || folds.empty())
      return builder_.loop(begin, end, step, initial, body);
    const int64_t block = step * kLongestWideSum;
    return builder_.loop(begin, end, block, initial, [&](Reg first, Regs totals) {
      const Regs parts = builder_.loop(first, minimum(first + block, end), step,
                                       identities(folds, initial[0].lanes()), body);
      for (int i = 0; i < count(folds); ++i)
        totals[i] = builder_.arith(form_.terms[folds[i]].arith, {totals[i], parts[i]});
      return totals;
    });
  }

  /// Covers as much of the vector axis as whole unrolled steps can. Returns where it stopped.
  std::pair<Reg, Regs> body_loop(const Regs& outer, Reg begin, Reg end,
                                 const std::vector<int>& folds, const Body& body) {
    const int lanes = shaping_.lanes * shaping_.unroll;
    const Reg stop = end - ((end - begin) & (lanes - 1));
    return {stop,
            fold_loop(begin, stop, lanes, folds, identities(folds, lanes),
                      [&](Reg i, const Regs& carried) {
                        return body({joined(outer, {i}), shaping_.vector_axis, lanes}, carried);
                      })};
  }

  Regs tail_loop(const Regs& outer, Reg begin, Reg end, const Regs& initial, const Body& body) {
    const int lanes = shaping_.lanes;
    if (lanes == 1) return initial;
    return builder_.loop(begin, end, lanes, initial, [&](Reg i, const Regs& carried) {
      return body({joined(outer, {i}), shaping_.vector_axis, lanes, tail_mask(end - i, lanes)},
                  carried);
    });
  }

  Regs identities(const std::vector<int>& folds, int lanes) {
    Regs accumulators;
    for (const int id : folds) {
      const Term& fold = form_.terms[id];
      // Eager's scans run in f64 too, and so come back from beyond f32's range.
      const bool is_long_sum = shaping_.widens_sums && fold.arith == Arith::Add;
      const bool is_running =
          fold.kind == Kind::Scan && fold.arith != Arith::Min && fold.arith != Arith::Max;
      const bool widens = fold.dtype == DType::F32 && (is_long_sum || is_running);
      accumulators.push_back(builder_.splat(
          builder_.constant(identity_of(fold.arith, widens ? DType::F64 : fold.dtype)), lanes));
    }
    return accumulators;
  }

  /// Loops over the serial axes that `point` does not fix yet.
  Regs sweep(const Point& point, const std::vector<int>& folds, Regs accumulators,
             const Body& body) {
    const int axis = count(point.coordinates);
    if (axis == form_.rank) return body(point, accumulators);
    const Reg zero = builder_.index(0);
    const Reg extent = operands_.extents()[axis];
    if (axis != shaping_.vector_axis) {
      return fold_loop(zero, extent, 1, folds, accumulators, [&](Reg i, const Regs& carried) {
        Point inner = point;
        inner.coordinates.push_back(i);
        return sweep(inner, folds, carried, body);
      });
    }
    const auto [stop, wide] = body_loop(point.coordinates, zero, extent, folds, body);
    for (int i = 0; i < count(folds); ++i) {
      const Arith combine = form_.terms[folds[i]].arith;
      accumulators[i] = builder_.arith(
          combine, {accumulators[i], builder_.fold(combine, wide[i], shaping_.lanes)});
    }
    return tail_loop(point.coordinates, stop, extent, accumulators, body);
  }

  /// All the work at one point of the parallel axes.
  void emit_point(const Point& point) {
    const bool lanes_are_serial = shaping_.vector_axis >= shaping_.parallel_rank;
    Regs known(form_.terms.size());
    for (const std::vector<int>& folds : folds_) {
      const auto accumulate = [&](const Point& inner, Regs accumulators) {
        Evaluator evaluator(builder_, form_, operands_, inner, known);
        for (int i = 0; i < count(folds); ++i) {
          const Term& fold = form_.terms[folds[i]];
          const Reg operand =
              builder_.cast(evaluator.value(fold.operands[0]), accumulators[i].dtype());
          const Reg next = builder_.arith(fold.arith, {accumulators[i], operand});
          accumulators[i] =
              lanes_are_serial && inner.mask ? where(inner.mask, next, accumulators[i]) : next;
          if (fold.kind == Kind::Scan) evaluator.define(folds[i], builder_.cast(next, fold.dtype));
        }
        if (&folds == &folds_.back()) evaluator.store(inner_stores_);
        return accumulators;
      };
      const Regs totals =
          sweep(point, folds, identities(folds, lanes_are_serial ? shaping_.lanes : point.lanes),
                accumulate);
      for (int i = 0; i < count(folds); ++i) {
        const Term& fold = form_.terms[folds[i]];
        known[folds[i]] =
            builder_.cast(builder_.fold(fold.arith, totals[i], point.lanes), fold.dtype);
      }
    }
    Evaluator(builder_, form_, operands_, point, known).store(outer_stores_);
  }

  loops::Builder& builder_;
  const Arguments<Reg>& arguments_;
  const Form& form_;
  const Shaping& shaping_;
  Operands operands_;
  std::vector<std::vector<int>> folds_;  // By sweep: its reductions and scans.
  std::vector<int> inner_stores_;
  std::vector<int> outer_stores_;
};

/// Per element, with the lanes along `axis`.
double vector_cost(const Nest& nest, const Axis& axis, bool is_serial, int lanes) {
  const int64_t extent = axis.extent.hint();
  double cost = formula_cost(nest.terms);
  std::vector<bool> varies;
  for (const Term& term : nest.terms) {
    const int64_t stride = term.access >= 0 ? axis.strides[term.access].hint() : 0;
    const auto any_varies = [&](int first) {
      return std::any_of(term.operands.begin() + first, term.operands.end(),
                         [&](int operand) { return varies[operand]; });
    };
    varies.push_back(stride != 0 || any_varies(0));
    if (is_serial && (term.kind == Kind::Scan || term.scatters()))
      return std::numeric_limits<double>::infinity();
    const bool stores = term.kind == Kind::Store;
    if ((stores || term.kind == Kind::Load) &&
        ((stride != 0 && stride != 1 && (stores || stride != -1)) || any_varies(stores))) {
      cost += (stores ? kScatterCycles : kGatherCycles) *
                  static_cast<double>(std::min<int64_t>(lanes, extent)) +
              4;
    }
  }
  const double loop_overhead = is_serial ? 16 : 4;
  return (cost * static_cast<double>(ceil_div<int64_t>(extent, lanes)) + loop_overhead) /
         static_cast<double>(extent);
}

bool has_wide_sum(const Nest& nest) {
  return std::ranges::any_of(nest.terms, [](const Term& term) {
    return term.kind == Kind::Reduce && term.arith == Arith::Add && term.dtype == DType::F64;
  });
}

bool only_scatters(const Nest& nest) {
  return std::ranges::none_of(nest.terms, [](const Term& term) {
    return term.kind == Kind::Reduce || term.kind == Kind::Scan ||
           (term.kind == Kind::Store && !term.scatters());
  });
}

/// Whether it has one store, with one index, which is the same all along the axis.
bool moves_whole_rows(const Nest& nest, const Axis& axis) {
  std::vector<bool> varies;
  for (const Term& term : nest.terms) {
    if (term.kind == Kind::Store)
      return &term == &nest.terms.back() && count(term.operands) == 2 && !varies[term.operands[1]];
    varies.push_back(
        (term.access >= 0 && !coincide(axis.strides[term.access], 0)) ||
        std::ranges::any_of(term.operands, [&](int operand) { return varies[operand]; }));
  }
  return false;
}

/// Orders the outer axes of a copy as its source lies, if its rows are too short for the hardware
/// to prefetch. A store that misses the cache delays less than a load does.
void follow_source(const Nest& nest, AxisList& axes) {
  const Term& load = nest.terms[0];
  if (!nest.is_copy() || axes.back().strides[load.access].hint() != 1 ||
      axes.back().extent.hint() * size_of(load.dtype) > 2 * kLineBytes) {
    return;
  }
  std::stable_sort(axes.begin(), axes.end() - 1, [&](const Axis& a, const Axis& b) {
    return a.strides[load.access].hint() > b.strides[load.access].hint();
  });
}

/// Makes one axis of the last two, if the last is a pair that only some plain loads stand still
/// along, as in upsampling.
bool join_pairs(const Nest& nest, AxisList& axes) {
  if (count(axes) < 2 || !coincide(axes.back().extent, 2)) return false;
  const Axis& outer = axes.end()[-2];
  Axis both{outer.extent * 2, axes.back().strides};
  for (const Term& term : nest.terms) {
    if (term.access < 0) continue;
    const Extent& step = both.strides[term.access];
    if (coincide(outer.strides[term.access], 2 * step)) continue;
    if (term.kind != Kind::Load || !term.operands.empty() || !coincide(step, 0) ||
        !coincide(outer.strides[term.access], 1))
      return false;
    both.halved.push_back(term.access);
  }
  axes.pop_back();
  axes.back() = std::move(both);
  return true;
}

}  // namespace

std::optional<Launch> plan_fused_loops(const Nest& nest, const Words& replay,
                                       const Machine& machine) {
  AxisList parallel = select_axes(nest, replay, [&](int axis) { return !nest.serial[axis]; });
  AxisList serial = select_axes(nest, replay, [&](int axis) { return nest.serial[axis]; });
  if (parallel.empty()) parallel.push_back(unit_axis(nest));
  const bool has_pairs = serial.empty() && join_pairs(nest, parallel);

  Shaping shaping{.parallel_rank = count(parallel), .lanes = lanes_for(nest, machine.target)};
  double cost = std::numeric_limits<double>::infinity();
  AxisList* home = &parallel;
  int chosen = count(parallel) - 1;
  for (AxisList* axes : {&serial, &parallel}) {
    for (int i = has_pairs ? count(parallel) - 1 : 0; i < count(*axes); ++i) {
      const double candidate = vector_cost(nest, (*axes)[i], axes == &serial, shaping.lanes);
      if ((*axes)[i].extent.hint() > 1 && candidate <= cost && std::isfinite(candidate))
        std::tie(cost, home, chosen) = std::tuple(candidate, axes, i);
    }
  }
  // Scalar code has a branch to pay for at every element.
  if (const double scalar = formula_cost(nest.terms) + 1; scalar < cost && !has_pairs) {
    std::tie(cost, home, chosen, shaping.lanes) =
        std::tuple(scalar, &parallel, count(parallel) - 1, 1);
  }
  std::rotate(home->begin() + chosen, home->begin() + chosen + 1, home->end());
  if (serial.empty()) follow_source(nest, parallel);
  const AxisList axes = joined(parallel, serial);
  // A short vector needs no mask. It is one more kernel, which only many rows pay for.
  if (const int64_t length = home->back().extent.hint();
      serial.empty() && !has_pairs && (length == 2 || length == 4) &&
      volume(axes).hint() >= kManyShortRows * length) {
    shaping.lanes = std::min(shaping.lanes, static_cast<int>(length));
  }
  shaping.vector_axis = (home == &serial ? count(axes) : count(parallel)) - 1;
  shaping.scatters_rows = !serial.empty() && shaping.lanes > 1 && only_scatters(nest);
  if (!serial.empty() && !shaping.scatters_rows && shaping.lanes > 1 && is_light(nest.terms)) {
    shaping.unroll = kAccumulators;
  } else if (const int vectors = interleaved_vectors(nest.terms);
             shaping.lanes > 1 &&
             home->back().extent.hint() >= int64_t{2} * vectors * shaping.lanes) {
    shaping.unroll = vectors;
  }
  const int64_t step = int64_t{shaping.lanes} * shaping.unroll;
  shaping.widens_sums =
      !is_at_most(volume(serial), kLongestNarrowSum * (home == &serial ? step : 2));
  shaping.sums_in_blocks =
      has_wide_sum(nest) &&
      !is_at_most(volume(serial), 2 * kLongestWideSum * (home == &serial ? step : 1));

  const double cycles = cost * estimate(volume(axes));
  Arguments<Extent> arguments{
      .nest = arguments_of(nest, axes, replay), .chunk = 1, .chunks = 1, .owners = 1};
  const Extent rows = volume(home == &parallel ? part(parallel, 0, -1) : parallel);
  if (home == &parallel) {
    const Extent length = parallel.back().extent;
    const int threads = machine.threads_for(cycles);
    const int64_t tasks = (shaping.scatters_rows ? 1 : kTasksPerThread) * threads;
    const Extent wanted = threads > 1 ? ceil_div<Extent>(tasks, rows) : 1;
    // Threads that scatter to the halves of one cache line would take it from each other.
    arguments.chunk =
        round_up<Extent>(ceil_div(length, wanted), shaping.scatters_rows ? 2 * step : step);
    arguments.chunks = ceil_div(length, arguments.chunk);
    const int64_t owners = threads / (rows * arguments.chunks).hint();
    shaping.has_owners =
        shaping.scatters_rows && owners >= kFewestOwners && moves_whole_rows(nest, parallel.back());
    if (shaping.has_owners) arguments.owners = owners;
  }
  Launch launch = make_launch<Generator>(nest, arguments, form_of(nest, axes), shaping);
  launch.tasks = rows * arguments.chunks * arguments.owners;
  launch.cycles = cycles;
  return launch;
}

}  // namespace wick::kernels
