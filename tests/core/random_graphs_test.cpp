// Fusion and memory sharing on graphs that nobody would think to write. Values are i32, whose
// arithmetic is exact in any order. --gtest_random_seed=N tries other graphs.

#include <algorithm>

#include "harness.h"

namespace wick {
namespace {

constexpr int kGraphs = 120;

class RandomGraph {
 public:
  RandomGraph(int seed, const Shape& extents) : random_(seed) {
    Shape shape;
    for (int axes = 1 + below(3); axes > 0; --axes) shape.push_back(pick(extents));
    while (numel(shape).hint() > 40000) shape[0] = shape[0] / 2;
    for (int i = 1 + below(3); i > 0; --i) inputs_.push_back(fresh(shape));
    values_ = inputs_;
    for (int steps = 2 + below(chance(4) ? 40 : 12); steps > 0; --steps) {
      if (const Value next = step(recent()); next.numel() <= 80000) values_.push_back(next);
    }
    for (const Value input : inputs_) {
      if (chance(2)) program.overwrite(input, shaped(input.shape()));
    }
    if (program.graph.outputs.empty() || chance(2)) program.output(values_.back());
    while (chance(2)) program.output(pick(values_));
  }

  Program program;

 private:
  /// The comparison leaves a guard, so the draw is below the bound in every replay too.
  int below(Extent bound) {
    const auto draw = static_cast<int>(random_() % bound.hint());
    return draw < bound ? draw : 0;
  }
  bool chance(int one_in) { return below(one_in) == 0; }
  template <typename T>
  T pick(const std::vector<T>& items) {
    return items[below(count(items))];
  }
  Value recent() { return chance(3) ? pick(values_) : values_.back(); }
  Value fresh(const Shape& shape) { return program.input(shape, DType::I32, -99, 99); }
  Arith combiner() { return pick<Arith>({Arith::Add, Arith::Add, Arith::Max, Arith::Min}); }

  /// A value of that shape, from an earlier one wherever one fits.
  Value shaped(const Shape& shape) {
    for (int attempt = 0; attempt < 8; ++attempt) {
      const Value x = recent();
      if (x.numel() == numel(shape)) return reshape(x, shape);
      const auto fits = [](Extent from, Extent to) { return from == 1 || from == to; };
      if (x.rank() == count(shape) &&
          std::equal(x.shape().begin(), x.shape().end(), shape.begin(), fits))
        return broadcast(x, shape);
      if (x.numel() > numel(shape) && chance(3))
        return reshape(slice(flatten(x), 0, below(x.numel() - numel(shape)), numel(shape)), shape);
    }
    return fresh(shape);
  }

  View subview(const Shape& shape) {
    View map = View::contiguous(shape);
    for (int axis = 0; axis < map.rank(); ++axis) {
      if (chance(2)) continue;
      const int start = below(shape[axis]);
      const int step = pick<int>({1, 1, 2, -1});
      const Extent room = step < 0 ? start + 1 : (shape[axis] - start + step - 1) / step;
      map.offset += map.strides[axis] * start;
      map.strides[axis] *= step;
      map.shape[axis] = chance(2) ? room : 1 + below(room);
    }
    return chance(2) ? map : map.permuted(order(map.rank()));
  }

  Axes order(int rank) {
    Axes axes = all_axes(rank);
    for (int i = 1; i < rank; ++i) std::swap(axes[i], axes[below(i + 1)]);
    return axes;
  }

  Value regrouped(Value x) {
    Shape shape = {x.numel()};
    for (int cuts = below(3); cuts > 0; --cuts) {
      const Extent factor = pick<Extent>({1, 2, 3, 4, 17});
      if (shape[0] % factor != 0) continue;
      shape[0] = shape[0] / factor;
      shape.insert(shape.begin() + 1, factor);
    }
    return reshape(x, shape);
  }

  /// Some are out of range.
  Value indices(const Shape& shape, Extent bound) {
    return cast(shaped(shape), DType::I64) % (bound.hint() + 1);
  }

  Value scattered(Value x, int axis) {
    View target = View::contiguous(x.shape());
    target.shape.push_back(x.size(axis));
    target.strides.push_back(std::exchange(target.strides[axis], 0));
    const Value values = shaped(x.shape());
    return update(x, target, values, {indices(x.shape(), x.size(axis))},
                  chance(2) ? std::optional(combiner()) : std::nullopt);
  }

  Value gathered(Value x, int axis) {
    const Value source = unsqueeze(move_axis(x, axis, -1), axis);
    return gather(broadcast(source, joined(x.shape(), {x.size(axis)})),
                  {indices(x.shape(), x.size(axis))});
  }

  Value pooled(Value x, int axis) {
    const int window = 1 + below(std::min<Extent>(x.size(axis), 3));
    const int stride = 1 + below(2);
    const Extent positions = (x.size(axis) - window) / stride + 1;
    const Value cells = windows(x, axis, {positions}, {window}, {stride}, {1});
    return reshape(reduce(combiner(), cells, {-1}), part(cells.shape(), 0, -1));
  }

  Value contracted(Value x) {
    const auto small = [](Value value) { return cast(value % 8, DType::F32); };
    if (x.rank() < 2 || x.size(-1) > 64) return x + 1;
    const Extent columns = pick<Extent>({x.size(-1), x.size(-1), 1, 5});
    if (x.rank() == 3 && x.size(1) <= 64 && chance(2)) {
      const Shape weight = {x.size(1) * (1 + below(2)), chance(2) ? 1 : x.size(1), 3};
      const Value padded = pad(small(x), {1}, {1}, constant(program.graph, {DType::F32, 0}));
      return cast(convolve(padded, small(shaped(weight)), {1 + below(2)}, {1}), DType::I32);
    }
    const Shape right = joined(part(x.shape(), 0, -2), {x.size(-1), columns});
    const Value weight = small(shaped(chance(2) ? right : part(right, -2)));
    return cast(matmul(small(x), broadcast(weight, right)), DType::I32);
  }

  Value step(Value x) {
    const int axis = below(x.rank());
    switch (below(28)) {
      case 0:
        return view(x, subview(x.shape()));
      case 1:
        return permute(x, order(x.rank()));
      case 2:
        return regrouped(x);
      case 3:
        return flip(x, axis);
      case 4:
      case 5:
        return reduce(combiner(), x, {axis, below(x.rank())});
      case 6:
        return x - reduce(combiner(), x, {axis});
      case 7:
        return scan(combiner(), x, axis);
      case 8:
      case 9: {
        const View target = subview(x.shape());
        const Value values = chance(2) ? view(x, target) + 1 : shaped(target.shape);
        return update(x, target, values, {}, chance(3) ? std::optional(combiner()) : std::nullopt);
      }
      case 10:
        return scattered(x, axis);
      case 11:
        return gathered(x, axis);
      case 12:
        return concat({x, shaped(x.shape())}, axis);
      case 13: {
        const int before = below(3);
        return pad(x, {before}, {below(3)}, reshape(shaped({1}), {}));
      }
      case 14:
        return contracted(x);
      case 15: {
        const bool in_place = chance(2);
        return program.reversed_by_library(x, in_place, chance(3));
      }
      case 16:
        check(formula(chance(6) ? Arith::Lt : Arith::Le, x, x));
        return x;
      case 17:
        return x + cast(coordinate(program.graph, x.shape(), axis), DType::I32);
      case 18: {
        const DType dtype = pick<DType>({DType::Bool, DType::I8, DType::BF16, DType::F64});
        const Value narrow = cast(x % 64, dtype);
        return cast(chance(2) ? concat({narrow, flip(narrow, axis)}, axis) : gathered(narrow, axis),
                    DType::I32);
      }
      case 19:
        return pooled(x, axis);
      case 20:
        return chance(2) ? keep(x) : copy(x);
      case 21:
        return x * cast(program.parameter({DType::I64, below(9)}), DType::I32);
      case 22: {
        const Value other = recent();
        return x + reshape(reduce(combiner(), other, all_axes(other.rank())), {});
      }
      default:
        return formula(pick<Arith>({Arith::Add, Arith::Sub, Arith::Mul, Arith::Xor}), x,
                       shaped(x.shape()));
    }
  }

  std::mt19937 random_;
  Values inputs_;
  Values values_;
};

int first_seed() { return GTEST_FLAG_GET(random_seed) * kGraphs; }

TEST(RandomGraphs, MatchTheReference) {
  for (int seed = first_seed(); seed < first_seed() + kGraphs; ++seed) {
    // One graph in eight is large enough for several threads.
    const Shape extents = seed % 8 == 0 ? Shape{3, 8, 35, 64} : Shape{1, 2, 3, 4, 6, 17};
    ASSERT_TRUE(RandomGraph(seed, extents).program.matches_reference()) << "seed " << seed;
  }
}

TEST(RandomGraphs, MatchTheReferenceInBands) {
  Target target = host_target();
  int groups = 0;
  for (int seed = first_seed(); seed < first_seed() + kGraphs / 2; ++seed) {
    const Program program = RandomGraph(seed, {1, 2, 3, 4, 6, 17}).program;
    target.overrides.bands = 2 + seed % 4;
    const Schedule schedule = program.schedule(target);
    for (const Step& step : schedule.steps) groups += std::holds_alternative<Group>(step);
    ASSERT_TRUE(program.matches_reference(schedule, {})) << "seed " << seed;
  }
  EXPECT_GT(groups, kGraphs / 20);
}

TEST(RandomGraphs, MatchTheReferenceWhereverTheGuardsHold) {
  const Words first = {2, 4, 6, 12};
  int reuses = 0;
  for (int seed = first_seed(); seed < first_seed() + kGraphs; ++seed) {
    ShapeTape tape;
    std::optional<RandomGraph> random;
    Schedule schedule;
    {
      const ShapeTape::Recording recording(tape);
      schedule = random.emplace(seed, tape.abstract(first, first)).program.schedule();
    }
    for (const Words& extents : {Words{2, 8, 6, 24}, Words{3, 5, 4, 19}, Words{2, 4, 18, 12}}) {
      const std::optional<Words> replay = tape.replay(extents);
      if (!replay) continue;
      ++reuses;
      ASSERT_TRUE(random->program.replayed(*replay).matches_reference(schedule, *replay))
          << "seed " << seed;
    }
  }
  EXPECT_GT(reuses, kGraphs);
}

}  // namespace
}  // namespace wick
