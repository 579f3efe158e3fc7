// The generator for sorting rows of integers. A task is one row, and its time is linear.
//
// If only a few of the lowest are wanted, one pass finds a bound on them, and a second keeps the
// candidates within it. Few candidates are placed by counting those before each, and many by a
// radix sort.

#include "cpu/kernels/evaluator.h"
#include "cpu/kernels/generators.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;

constexpr int kDigitBits = 8;
constexpr int64_t kDigits = 1 << kDigitBits;
// Up to this many vectors, comparing all pairs is sooner done than the radix sort's passes.
constexpr int64_t kMostCountedVectors = 12;
// A bound from shorter classes would exclude too little.
constexpr int64_t kShortestClass = 8;
// For each element.
constexpr double kSortingCycles = 32;

struct Shaping {
  DType dtype;
  int lanes;
};

template <typename Number>
struct Arguments {
  ViewArguments<Number> keys;
  Number result;  // A buffer.
  Number wanted;
  /// No fewer than are wanted, in whole vectors, or else 0.
  Number classes;
};

class Generator {
 public:
  Generator(loops::Builder& builder, const Arguments<Reg>& arguments, const Shaping& shaping)
      : builder_(builder),
        arguments_(arguments),
        dtype_(shaping.dtype),
        lanes_(shaping.lanes),
        zero_(builder.index(0)),
        length_(arguments.keys.shape[1]),
        half_(length_ + lanes_),
        keys_(builder.workspace(dtype_)),
        positions_(builder.advance(builder.workspace(DType::I32), half_ * (size_of(dtype_) / 2))),
        counts_(builder.scratch(DType::I64, kDigits)) {}

  void generate() {
    builder_.loop(builder_.begin(), builder_.end(), 1, [&](Reg task) {
      const Reg row =
          builder_.advance(start_of(arguments_.keys, dtype_), task * arguments_.keys.strides[0]);
      const Reg result = builder_.advance(builder_.buffer(arguments_.result, DType::I64),
                                          task * arguments_.wanted);
      const Reg candidates = keep_within(row, bound_of(row));
      builder_.branch(
          candidates <= kMostCountedVectors * lanes_,
          [&] { place_by_counting(candidates, result); },
          [&] { sort_by_digits(candidates, result); });
    });
  }

 private:
  Reg at(Reg list, Reg place) { return builder_.advance(list, place); }
  Reg read(Reg list, Reg place, int lanes = 1) { return builder_.reload(at(list, place), lanes); }
  Reg vector_of(Literal literal) { return builder_.splat(builder_.constant(literal), lanes_); }

  /// Deals the row into classes. Each has an element within the highest of their minima.
  Reg bound_of(Reg row) {
    const Reg classes = arguments_.classes;
    builder_.loop(zero_, classes, lanes_,
                  [&](Reg i) { builder_.store(at(keys_, i), read(row, i, lanes_)); });
    builder_.loop(builder_.index(1), where(classes > 0, length_ / classes, 0), 1, [&](Reg round) {
      builder_.loop(zero_, classes, lanes_, [&](Reg i) {
        builder_.store(at(keys_, i),
                       minimum(read(keys_, i, lanes_), read(row, round * classes + i, lanes_)));
      });
    });
    const Regs highest = builder_.loop(zero_, classes, lanes_, {vector_of(Literal::lowest(dtype_))},
                                       [&](Reg i, const Regs& so_far) {
                                         return Regs{maximum(so_far[0], read(keys_, i, lanes_))};
                                       });
    return where(classes > 0, builder_.fold(Arith::Max, highest[0]),
                 builder_.constant(Literal::highest(dtype_)));
  }

  /// Lists the candidates, and gives their number.
  Reg keep_within(Reg row, Reg bound) {
    return builder_.loop(zero_, length_, lanes_, {zero_}, [&](Reg first, const Regs& kept) {
      // Lanes past the end are zeros, which at worst cost a look at the others.
      const Reg keys = builder_.reload(at(row, first), lanes_, tail_mask(length_ - first, lanes_));
      const Reg end =
          where(builder_.fold(Arith::Min, keys) <= bound, minimum(first + lanes_, length_), first);
      return builder_.loop(first, end, 1, kept, [&](Reg i, const Regs& place) {
        const Reg key = read(row, i);
        builder_.store(at(keys_, place[0]), key);
        builder_.store(at(positions_, place[0]), builder_.cast(i, DType::I32));
        return Regs{place[0] + builder_.cast(key <= bound, DType::I64)};
      });
    })[0];
  }

  void place_by_counting(Reg candidates, Reg result) {
    builder_.loop(zero_, candidates, lanes_, [&](Reg first) {
      const Reg own = read(keys_, first, lanes_);
      const Reg ranks = builder_.loop(
          zero_, candidates, 1, {vector_of({DType::I32, 0})}, [&](Reg i, const Regs& before) {
            const Reg other = read(keys_, i);
            const Reg is_earlier =
                builder_.cast(i - first, DType::I32) < builder_.lane_index(DType::I32, lanes_);
            const Reg precedes = (other < own) | (equal(other, own) & is_earlier);
            return Regs{before[0] + builder_.cast(precedes, DType::I32)};
          })[0];
      builder_.store(at(result, ranks), builder_.cast(read(positions_, first, lanes_), DType::I64),
                     tail_mask(candidates - first, lanes_) &
                         (ranks < builder_.cast(arguments_.wanted, DType::I32)));
    });
  }

  /// Each pass moves the lists to their other halves, unless all keys have the same digit.
  void sort_by_digits(Reg candidates, Reg result) {
    const Reg sorted = builder_.loop(
        zero_, builder_.index(8 * int64_t{size_of(dtype_)}), kDigitBits, {zero_},
        [&](Reg shift, const Regs& from) {
          const Reg to = half_ - from[0];
          const auto count_for = [&](Reg key) {
            const Reg biased = key ^ builder_.constant(Literal::lowest(dtype_));
            return at(counts_, builder_.cast(biased >> builder_.cast(shift, dtype_), DType::I64) &
                                   (kDigits - 1));
          };
          const auto take_place = [&](Reg key) {
            const Reg place = builder_.reload(count_for(key));
            builder_.store(count_for(key), place + 1);
            return place;
          };
          builder_.loop(zero_, builder_.index(kDigits), lanes_, [&](Reg i) {
            builder_.store(at(counts_, i), vector_of({DType::I64, 0}));
          });
          builder_.loop(from[0], from[0] + candidates, 1,
                        [&](Reg i) { take_place(read(keys_, i)); });
          const Reg moves = builder_.reload(count_for(read(keys_, from[0]))) < candidates;
          builder_.loop(zero_, builder_.index(kDigits), 1, {to}, [&](Reg digit, const Regs& start) {
            const Reg end = start[0] + read(counts_, digit);
            builder_.store(at(counts_, digit), start[0]);
            return Regs{end};
          });
          builder_.loop(from[0], from[0] + where(moves, candidates, 0), 1, [&](Reg i) {
            const Reg key = read(keys_, i);
            const Reg place = take_place(key);
            builder_.store(at(keys_, place), key);
            builder_.store(at(positions_, place), read(positions_, i));
          });
          return Regs{where(moves, to, from[0])};
        })[0];
    builder_.loop(zero_, arguments_.wanted, lanes_, [&](Reg i) {
      builder_.store(at(result, i), builder_.cast(read(positions_, sorted + i, lanes_), DType::I64),
                     tail_mask(arguments_.wanted - i, lanes_));
    });
  }

  loops::Builder& builder_;
  const Arguments<Reg>& arguments_;
  DType dtype_;
  int lanes_;
  Reg zero_;
  Reg length_;
  // Two lists in the workspace, each with two halves of this length.
  Reg half_;
  Reg keys_, positions_;
  Reg counts_;
};

}  // namespace

std::optional<Launch> plan_sort(const Routine& sort, const Words& replay, const Machine& machine) {
  if (sort.op != Op::Sort) return std::nullopt;
  const Shaping shaping{sort.operand_dtypes[0], machine.target.vector_bytes / size_of(DType::I32)};
  Arguments<Extent> arguments{arguments_of(sort.operands[0], replay), sort.result,
                              sort.shape[1].at(replay)};
  const Extent length = arguments.keys.shape[1];
  const auto classes = round_up<Extent>(arguments.wanted, shaping.lanes);
  arguments.classes = is_at_most(classes * kShortestClass, length) ? classes : 0;
  Launch launch = make_launch<Generator>(sort, arguments, shaping);
  launch.tasks = arguments.keys.shape[0];
  launch.workspace_bytes =
      2 * (length + shaping.lanes) * (size_of(shaping.dtype) + size_of(DType::I32));
  const Extent candidates = smaller(length, kShortestClass * classes);
  launch.cycles =
      estimate(launch.tasks) * (estimate(length) + kSortingCycles * estimate(candidates));
  return launch;
}

}  // namespace wick::kernels
