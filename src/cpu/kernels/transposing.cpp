// The generator for elementwise work that reads an operand across the order that it writes in.
// Such operands are read in squares and transposed in registers, where gathers would crawl.

#include <algorithm>

#include "cpu/kernels/evaluator.h"
#include "cpu/kernels/generators.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;
using Kind = Term::Kind;

// A larger square would not fit in the registers.
constexpr int kMostLanes = 16;
// A task transposes this many rows, so that it uses the whole of each line that it reads.
constexpr int64_t kTaskRows = 16;
// Longer rows suit the operands that are not transposed, but the task must fit the first cache.
constexpr int64_t kTaskLength = 256;
// A square must hold at least this many vectors' worth of elements to beat gathering them.
constexpr int64_t kFewestVectors = 3;

template <typename Number>
struct Arguments {
  NestArguments<Number> nest;
  // How many tasks there are along each of the last two axes.
  Number row_tasks;
  Number column_tasks;
};

/// The last axis is written along, and the `staged` loads are contiguous along the one before it.
struct Generator {
  loops::Builder& builder;
  const Arguments<Reg>& arguments;
  const Form& form;
  const std::vector<int>& staged;
  int lanes;

  void generate() const;
};

void Generator::generate() const {
  const Operands operands(builder, form, arguments.nest);
  const int along = form.rank - 1;
  const Regs& extents = operands.extents();
  const int64_t stride = kTaskLength + lanes;
  Regs strips;
  for (const int id : staged)
    strips.push_back(builder.scratch(form.terms[id].dtype, kTaskRows * stride));
  const Regs grid = joined(part(extents, 0, -2), {arguments.row_tasks, arguments.column_tasks});
  for_each_index(builder, builder.begin(), builder.end(), grid, [&](Reg, const Regs& task) {
    const Regs outer = part(task, 0, -2);
    const Reg first_row = task.end()[-2] * kTaskRows;
    const Reg rows = minimum(extents[along - 1] - first_row, kTaskRows);
    const Reg begin = task.back() * kTaskLength;
    const Reg end = minimum(begin + kTaskLength, extents[along]);
    const auto staged_at = [&](int i, Reg row, Reg column) {
      return builder.advance(builder.advance(strips[i], row * stride), column - begin);
    };
    builder.loop(begin, end, lanes, [&](Reg column) {
      builder.loop(builder.index(0), rows, lanes, [&](Reg row) {
        for (int i = 0; i < count(staged); ++i) {
          const Term& load = form.terms[staged[i]];
          const Regs square = load_transposed(
              operands.address(load.access, load.dtype, joined(outer, {first_row + row})),
              operands[load.access].strides[along], column, extents[along], rows - row, lanes);
          for (int64_t down = 0; down < lanes; ++down)
            builder.store(builder.advance(staged_at(i, row, column), down * stride), square[down]);
        }
      });
    });
    builder.loop(builder.index(0), rows, 1, [&](Reg row) {
      const auto sweep = [&](Reg from, Reg to, bool is_masked) {
        builder.loop(from, to, lanes, [&](Reg column) {
          const Point point{joined(outer, {first_row + row, column}), along, lanes,
                            is_masked ? tail_mask(to - column, lanes) : Reg()};
          Evaluator evaluator(builder, form, operands, point, {});
          for (int i = 0; i < count(staged); ++i)
            evaluator.define(staged[i], builder.reload(staged_at(i, row, column), lanes));
          evaluator.store(form.stores());
        });
      };
      const Reg stop = end & -lanes;
      sweep(begin, stop, false);
      sweep(stop, end, true);
    });
  });
}

/// The loads that are contiguous along `across`, and would be gathered along `along`.
std::vector<int> transposed_loads(const Nest& nest, const Axis& along, const Axis& across) {
  std::vector<int> loads;
  for (int id = 0; id < count(nest.terms); ++id) {
    const Term& term = nest.terms[id];
    if (term.kind != Kind::Load || !term.operands.empty() || term.dtype == DType::Bool) continue;
    const int64_t stride = along.strides[term.access].hint();
    if (coincide(across.strides[term.access], 1) && stride != 0 && stride != 1) loads.push_back(id);
  }
  return loads;
}

}  // namespace

std::optional<Launch> plan_transposing(const Nest& nest, const Words& replay,
                                       const Machine& machine) {
  if (nest.has_serial_axes()) return std::nullopt;
  AxisList axes = select_axes(nest, replay, [](int) { return true; });
  const auto along = std::find_if(axes.begin(), axes.end(), [&](const Axis& axis) {
    return std::all_of(nest.terms.begin(), nest.terms.end(), [&](const Term& term) {
      return term.kind != Kind::Store ||
             (!term.scatters() && coincide(axis.strides[term.access], 1));
    });
  });
  if (along == axes.end() || axes.size() < 2) return std::nullopt;
  std::rotate(along, along + 1, axes.end());
  const auto across =
      std::max_element(axes.begin(), axes.end() - 1, [&](const Axis& a, const Axis& b) {
        return transposed_loads(nest, axes.back(), a).size() <
               transposed_loads(nest, axes.back(), b).size();
      });
  std::rotate(across, across + 1, axes.end() - 1);
  const Extent rows = axes.end()[-2].extent;
  const Extent columns = axes.back().extent;
  const std::vector<int> staged = transposed_loads(nest, axes.back(), axes.end()[-2]);
  const int64_t lanes = std::min(lanes_for(nest, machine.target), kMostLanes);
  if (staged.empty() ||
      std::min(rows.hint(), lanes) * std::min(columns.hint(), lanes) < kFewestVectors * lanes)
    return std::nullopt;

  const Arguments<Extent> arguments{.nest = arguments_of(nest, axes, replay),
                                    .row_tasks = ceil_div<Extent>(rows, kTaskRows),
                                    .column_tasks = ceil_div<Extent>(columns, kTaskLength)};
  Launch launch =
      make_launch<Generator>(nest, arguments, form_of(nest, axes), staged, static_cast<int>(lanes));
  launch.tasks = volume(part(axes, 0, -2)) * arguments.row_tasks * arguments.column_tasks;
  const double vector_cycles = formula_cost(nest.terms) + 4.0 * count(staged);
  launch.cycles = vector_cycles * estimate(volume(axes)) / static_cast<double>(lanes);
  return launch;
}

}  // namespace wick::kernels
