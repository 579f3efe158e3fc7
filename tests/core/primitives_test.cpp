// Each primitive but the contractions, at sizes that reach a vector body, a tail and a team.

#include <cmath>

#include "device/metrics.h"
#include "harness.h"

namespace wick {
namespace {

using enum DType;

class Primitives : public testing::TestWithParam<std::pair<int, int>>, public Program {
 protected:
  Value matrix(DType dtype = F32) { return input({rows, columns}, dtype); }
  Value number(double value) { return constant(graph, Literal::real(F32, value)); }
  /// A few are out of range on either side.
  Value indices(const Shape& shape, Extent bound) {
    return input(shape, I64, -1, static_cast<int>(bound.hint()));
  }

  const Extent rows = GetParam().first;
  const Extent columns = GetParam().second;
};

INSTANTIATE_TEST_SUITE_P(Sizes, Primitives,
                         testing::Values(std::pair(1, 1), std::pair(5, 3), std::pair(3, 83),
                                         std::pair(131, 277)));

TEST_P(Primitives, Broadcasts) {
  output(matrix() * input({columns}) + input({rows, 1}) - input({}));
  output(matrix(F64) * parameter(Literal::real(F64, 2.5)) + scalar(graph, rows, F64));
  output(coordinate(graph, {rows, columns}, 0) * parameter({I64, 7}) + iota(graph, columns));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, Views) {
  output(transpose(matrix()));
  output(matrix() + transpose(input({columns, rows})));
  output(flip(matrix(), 1) - flip(matrix(), 0));
  output(slice(input({rows, 2 * columns + 3}), 1, 3, columns, 2));
  output(slice(input({rows * columns + 1}), 0, 1, rows * columns) + flatten(transpose(matrix())));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, EveryWidthOfElement) {
  for (const DType dtype : {U8, I8, I16, I32, I64, F64}) {
    const Value x = matrix(dtype);
    output(where(x > 1, x * x, transpose(input({columns, rows}, dtype))));
  }
  output(~matrix(Bool) | (matrix() < 0));
  output(cast(cast(matrix(), BF16), F32) + cast(cast(matrix(I32), F16), F32));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, Gather) {
  const Value table = matrix();
  output(gather(broadcast(transpose(table), {rows, columns, rows}), {indices({rows, 1}, rows)}));
  output(gather(broadcast(unsqueeze(table, 1), {rows, columns, columns}),
                {indices({rows, columns}, columns)}));
  output(gather(broadcast(table * 2, {40, rows, columns}),
                {indices({40}, rows), indices({40}, columns)}));
  output(gather(table, {indices({}, rows), indices({}, columns)}));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, PadAndCrop) {
  output(pad(matrix() * 2, {1, 2}, {3, 0}, number(7)));
  output(pad(matrix(), {-1, 2}, {2, -1}, input({})) + 1);
  output(pad(transpose(matrix()), {17}, {1}, number(0)));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, Concat) {
  const Value x = matrix();
  output(concat({x, x * 2, input({rows, 0}), input({rows, 5})}, 1));
  output(concat({transpose(x), transpose(x + 1)}, 0) * 3);
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, UpdateThroughAView) {
  const View odd_columns{{rows, columns}, {2 * columns, 2}, 1};
  const Value base = input({rows, 2 * columns});
  output(update(base, odd_columns, matrix()));
  output(update(base * 2, odd_columns, number(3), {}, Arith::Mul));
  overwrite(base, update(base, odd_columns, view(base, odd_columns) + 1));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, UpdateReadsWhatItOverwrites) {
  const Value x = input({rows * columns + 1});
  overwrite(x, update(x, {{rows * columns}, {1}, 1}, slice(x, 0, 0, rows * columns)));
  const Value square = input({columns, columns});
  overwrite(square, square + transpose(square));
  const Value y = matrix();
  overwrite(y, y - slice(y, 0, 0, 1));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, IndexedUpdate) {
  const View by_row{{40, columns, rows}, {0, 1, columns}, 0};
  const View in_row{{rows, 9, columns}, {columns, 0, 1}, 0};
  for (const auto combine : std::vector<std::optional<Arith>>{{}, Arith::Add, Arith::Max}) {
    const Value table = matrix();
    overwrite(table,
              update(table, by_row, input({40, columns}), {indices({40, 1}, rows)}, combine));
    output(update(table, in_row, input({rows, 9}), {indices({rows, 9}, columns)}, combine));
  }
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, UpdateAlongAnAxisOfStrideZero) {
  const View repeated{{rows, columns}, {0, 1}, 0};
  output(update(input({columns}), repeated, matrix(), {}, Arith::Add));
  output(update(input({columns}), repeated, matrix()) + 1);
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, SwappedStorages) {
  const Value a = matrix();
  const Value b = matrix();
  overwrite(a, b);
  overwrite(b, a);
  output(a);
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, ReduceEachMixOfAxes) {
  const Value x = input({rows, 3, columns});
  for (const Axes& axes : std::vector<Axes>{{0}, {1}, {2}, {0, 1}, {0, 2}, {1, 2}, {0, 1, 2}})
    output(sum(x, axes));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, ReduceOtherTypes) {
  for (const int axis : {0, 1}) {
    output(reduce(Arith::Max, matrix() - 9, {axis}));
    output(reduce(Arith::Mul, matrix(I64) | 1, {axis}));
    output(sum(matrix(I8), {axis}));
    output(reduce(Arith::Min, input({rows, columns}, Bool, 0, 200), {axis}));
  }
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, Scan) {
  for (const int axis : {0, 1}) {
    output(scan(Arith::Add, matrix() * 2, axis) + 1);
    const Value x = matrix(I64);
    overwrite(x, scan(Arith::Max, x, axis));
  }
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, Sort) {
  output(positions_of_lowest(matrix(I32), columns));
  output(positions_of_lowest(input({rows, columns}, I64, -999, 999) << 40, (columns + 15) / 16));
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, Pooling) {
  const Value x = pad(input({3, rows, columns}), {1, 1}, {1, 1}, number(-9));
  const Value cells = windows(x, 1, {(rows + 1) / 2, (columns + 1) / 2}, {3, 3}, {2, 2}, {1, 1});
  output(reduce(Arith::Max, cells, {3, 4}));
  output(sum(cells, {3, 4}) / 8);
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, NormalizationAndSoftmax) {
  for (const int axis : {0, 1}) {
    const Value x = matrix();
    const Value centred = x - mean(x, {axis});
    overwrite(x, centred / sqrt(mean(centred * centred, {axis}) + 1e-5) * input({columns}));
    const Value logits = matrix();
    const Value weights = exp(logits - reduce(Arith::Max, logits, {axis}));
    output(weights / sum(weights, {axis}));
  }
  EXPECT_TRUE(matches_reference(1e-6));
}

TEST_P(Primitives, FailedCheckLeavesStoragesAlone) {
  const Value x = matrix();
  overwrite(x, x + 1);
  check(x < 5);
  EXPECT_TRUE(matches_reference());
  check(x + 1 < -3);
  EXPECT_TRUE(matches_reference());
}

TEST_P(Primitives, LibraryCalls) {
  const Value x = matrix();
  output(reversed_by_library(x * 2, false) + x);
  output(reversed_by_library(x, false));
  overwrite(x, reversed_by_library(x, true));
  EXPECT_TRUE(matches_reference());
}

TEST(Select, OnASignThatTheCompilerCanTell) {
  for (const DType dtype : {DType::I8, DType::I32, DType::I64}) {
    Program program;
    const Value other = program.input({70}, dtype);
    for (const Value x : {program.input({70}, dtype) & 7, cast(program.input({70}) > 0, dtype)})
      program.output(where(x < 0, other, x));
    EXPECT_TRUE(program.matches_reference()) << dtype;
  }
}

TEST(Moves, OfEveryType) {
  for (const DType dtype : {Bool, U8, I16, I64, F16, BF16, F64}) {
    Program program;
    const auto values = [&](const Shape& shape) { return cast(program.input(shape, I32), dtype); };
    const Value x = pad(values({5, 70}), {1}, {2}, values({}));
    const Value rows = program.input({5, 1}, I64, -1, 5);
    const Value columns = program.input({5, 73}, I64, -1, 73);
    for (const Value moved :
         {transpose(x), gather(broadcast(transpose(x), {5, 73, 5}), {rows}),
          gather(broadcast(unsqueeze(x, 1), {5, 73, 73}), {columns}),
          update(x, {{5, 73, 73}, {73, 0, 1}, 0}, values({5, 73}), {columns}),
          update(x, {{73, 73}, {0, 1}, 0}, values({73}), {program.input({73}, I64, 0, 72)}),
          update(x, {{100}, {3}, 1}, values({100})), where(columns < 30, x, values({}))}) {
      program.output(cast(moved, F32));
    }
    EXPECT_TRUE(program.matches_reference()) << dtype;
  }
}

TEST(Arithmetic, OnEveryType) {
  using enum Arith;
  for (const DType dtype : {U8, I8, I16, I32, I64, F32, F64}) {
    Program program;
    const Value a = program.input({83}, dtype, -100, 100);
    const Value b = 2 * program.input({83}, dtype, -50, 50) + 1;
    for (const Arith arith : {Add, Sub, Mul, Div, Rem, Min, Max, Eq, Ne, Lt, Le})
      program.output(formula(arith, a, b));
    program.output(abs(a) - -b);
    if (is_float(dtype)) {
      for (const Arith arith : {Floor, Ceil, Trunc, Round}) program.output(formula(arith, a / 4));
    } else {
      for (const Arith arith : {And, Or, Xor, Shl, Shr}) program.output(formula(arith, a, b));
    }
    for (const DType other : {Bool, U8, I8, I16, I32, I64, F32, F64})
      program.output(cast(a, other));
    EXPECT_TRUE(program.matches_reference()) << dtype;
  }
}

TEST(Reduce, LongSumsKeepTheirPrecision) {
  Program program;
  for (const int64_t length : {1 << 18, 200003})
    program.output(sum(program.input({length}, F32, 1, 3) * 0.1, {0}));
  program.output(sum(program.input({50000, 3}, F32, 1, 3) * 0.1, {0}));
  EXPECT_TRUE(program.matches_reference(2e-7));
}

TEST(Reduce, ExtremesPassOnNan) {
  for (const int at : {0, 40, 69}) {
    Program program;
    Elements elements(70, Literal::real(F32, 1));
    elements[at] = Literal::real(F32, std::nan(""));
    const Value x = program.input({70}, elements);
    for (const Arith combine : {Arith::Min, Arith::Max}) program.output(reduce(combine, x, {0}));
    EXPECT_TRUE(program.matches_reference());
  }
}

TEST(Reduce, OfNothingGivesTheIdentity) {
  Program program;
  program.output(reduce(Arith::Mul, program.input({3, 0}), {1}));
  program.output(matmul(program.input({3, 0}), program.input({0, 4})));
  EXPECT_TRUE(program.matches_reference());
}

TEST(Keep, IsReusedUntilASourceChanges) {
  Program program;
  const Value scale = program.input({40});
  const Value kept = keep(scale * program.input({40}));
  program.output(kept + program.input({40}));
  const Schedule schedule = program.schedule();
  TestHost host(1);
  const Plan plan = plan_of(schedule, {}, {host_target(), 1}, host);
  const DeviceTrace trace = program.make_trace();
  const auto recipes_after_changing = [&](int number) {
    Storage& storage = trace.storage(number);
    static_cast<float*>(storage.memory().get())[3] += 1;
    storage.mark_changed();
    const int64_t before = metrics().recipes_run;
    EXPECT_TRUE(program.run_matches(plan, trace, host));
    return metrics().recipes_run - before;
  };
  EXPECT_EQ(recipes_after_changing(2), 1);
  EXPECT_EQ(recipes_after_changing(2), 0);
  EXPECT_EQ(recipes_after_changing(0), 1);
  EXPECT_EQ(recipes_after_changing(1), 1);
}

}  // namespace
}  // namespace wick
