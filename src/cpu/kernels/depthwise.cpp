// The generator for depthwise convolutions whose windows overlap along a row. It keeps one row of
// taps in registers, and each input that it loads serves every result in the strip that needs it.

#include <algorithm>

#include "cpu/kernels/evaluator.h"
#include "cpu/kernels/generators.h"
#include "cpu/kernels/partition.h"
#include "cpu/model/tiles.h"
#include "loops/math/conversions.h"

namespace wick::kernels {
namespace {

using loops::Reg;
using loops::Regs;

// A row of taps, a strip's sums and one input must fit in 16 registers.
constexpr int kMostTaps = 7;
constexpr int kLongestStrip = 8;
constexpr int kShortestStrip = 4;
// With so many, the thread that gets one more ends little later.
constexpr int64_t kStripsPerThread = 8;

struct Shaping {
  int lanes = 0;
  int panel_width = 0;
  int taps = 0;
  int stride = 0;  // From one result to the next, in taps.
  int strip = 0;
  bool is_masked = false;
  DType left_dtype = DType::F32;
  DType right_dtype = DType::F32;
};

template <typename Number>
struct Arguments {
  NestArguments<Number> nest;
  Number lines;  // Of the window.
  Number line_stride;
  Number tap_stride;
  Number task_channels;
};

class Generator {
 public:
  Generator(loops::Builder& builder, const Arguments<Reg>& arguments, const Form& form,
            const Shaping& shaping)
      : builder_(builder),
        arguments_(arguments),
        form_(form),
        shaping_(shaping),
        dtype_(form.terms[0].dtype),
        operands_(builder, form, arguments.nest),
        sums_(builder_.scratch(dtype_, int64_t{shaping.strip} * shaping.lanes)) {}

  // A task is a strip of results, in all channels unless threads would lack work. The last strip of
  // a row overlaps its neighbour.
  void generate() {
    const Regs& extents = operands_.extents();
    const Reg length = extents.end()[-2];
    const Reg span = arguments_.task_channels;
    const Regs grid = joined(
        part(extents, 0, -2),
        {(length + (shaping_.strip - 1)) / shaping_.strip, (extents.back() + span - 1) / span});
    for_each_index(builder_, builder_.begin(), builder_.end(), grid, [&](Reg, const Regs& task) {
      const Regs row = part(task, 0, -2);
      const Reg first_new = task.end()[-2] * shaping_.strip;
      const Reg first = minimum(first_new, length - shaping_.strip);
      const Reg first_channel = task.back() * span;
      builder_.loop(
          first_channel, minimum(first_channel + span, extents.back()), shaping_.lanes,
          [&](Reg channel) {
            const Reg mask =
                shaping_.is_masked ? tail_mask(extents.back() - channel, shaping_.lanes) : Reg();
            convolve(
                operands_.address(Contraction::kLeft, shaping_.left_dtype, joined(row, {first})),
                channel, mask);
            builder_.loop(first_new, first + shaping_.strip, 1, [&](Reg x) {
              const Point point{joined(row, {x, channel}), form_.rank - 1, shaping_.lanes, mask};
              const Reg sum = builder_.advance(sums_, (x - first) * shaping_.lanes);
              Evaluator(builder_, form_, operands_, point, {builder_.reload(sum, shaping_.lanes)})
                  .store(form_.stores());
            });
          });
    });
  }

 private:
  void convolve(Reg corner, Reg channel, Reg mask) {
    const auto [lanes, width, taps, stride, strip, is_masked, left_dtype, right_dtype] = shaping_;
    const Reg panel = channel / width;
    const Reg weights = builder_.advance(operands_.address(Contraction::kRight, right_dtype, {}),
                                         panel * (arguments_.lines * taps - 1) * width + channel);
    const Regs zeros(strip, builder_.splat(builder_.constant({dtype_, 0}), lanes));
    const Regs totals =
        builder_.loop(builder_.index(0), arguments_.lines, 1, zeros, [&](Reg line, Regs sums) {
          return add_line(
              std::move(sums),
              builder_.advance(builder_.advance(corner, channel), line * arguments_.line_stride),
              builder_.advance(weights, line * (shaping_.taps * shaping_.panel_width)), mask);
        });
    for (int64_t i = 0; i < strip; ++i)
      builder_.store(builder_.advance(sums_, i * lanes), totals[i]);
  }

  Regs add_line(Regs sums, Reg input, Reg weights, Reg mask) {
    Regs taps;
    for (int64_t tap = 0; tap < shaping_.taps; ++tap) {
      const Reg address = builder_.advance(weights, tap * shaping_.panel_width);
      taps.push_back(convert(builder_.load(address, shaping_.lanes), dtype_));
    }
    for (int x = 0; x < (shaping_.strip - 1) * shaping_.stride + shaping_.taps; ++x) {
      const Reg element = convert(builder_.load(input, shaping_.lanes, mask), dtype_);
      for (int result = 0; result < shaping_.strip; ++result) {
        const int tap = x - result * shaping_.stride;
        if (tap >= 0 && tap < shaping_.taps)
          sums[result] = mul_add(element, taps[tap], sums[result]);
      }
      input = builder_.advance(input, arguments_.tap_stride);
    }
    return sums;
  }

  loops::Builder& builder_;
  const Arguments<Reg>& arguments_;
  const Form& form_;
  const Shaping& shaping_;
  DType dtype_;
  Operands operands_;
  Reg sums_;
};

int strip_for(Extent length) {
  if (length < kLongestStrip - 1) return kShortestStrip;
  const auto work = [&](int64_t strip) { return round_up(length.hint(), strip); };
  return is_at_most(kLongestStrip, length) && work(kLongestStrip) < work(kLongestStrip - 1)
             ? kLongestStrip
             : kLongestStrip - 1;
}

}  // namespace

std::optional<Launch> plan_depthwise(const Nest& nest, const Words& replay,
                                     const Machine& machine) {
  if (!nest.contraction) return std::nullopt;
  const Contraction& contraction = *nest.contraction;
  if (contraction.op != Op::Depthwise || contraction.panel_width == 0) return std::nullopt;
  const auto [batch, rows, columns] = product_axes(nest, replay);
  const AxisList window = depth_axes(contraction, replay);
  if (!batch.empty() || window.empty() || window.size() > 2) return std::nullopt;
  const Axis& taps = window.back();
  const Axis lines = window.size() == 2 ? window[0] : Axis{1, {0}};
  const Extent step = rows.back().strides[Contraction::kLeft];
  const DType dtype = nest.terms[0].dtype;
  const int lanes = machine.target.vector_bytes / size_of(dtype);
  if (taps.extent > kMostTaps || rows.back().extent < kShortestStrip || taps.strides[0] <= 0 ||
      (step != taps.strides[0] && step != 2 * taps.strides[0])) {
    return std::nullopt;
  }
  const Shaping shaping{lanes,
                        contraction.panel_width,
                        static_cast<int>(taps.extent.fixed()),
                        step == taps.strides[0] ? 1 : 2,
                        strip_for(rows.back().extent),
                        !is_multiple(columns.extent, lanes),
                        contraction.left_dtype,
                        contraction.right_dtype};

  const AxisList axes = joined(rows, {columns});
  const double results = estimate(volume(axes));
  const double depth = estimate(volume(window));
  const double cycles = results / lanes * (depth / 2 + formula_cost(nest.terms));
  const Extent strips =
      volume(part(rows, 0, -1)) * ceil_div<Extent>(rows.back().extent, shaping.strip);
  const int threads = machine.threads_for(cycles);
  const int64_t cuts =
      threads < kManyCores ? 1 : ceil_div(kStripsPerThread * threads, strips.hint());
  const auto task_channels = round_up<Extent>(ceil_div<Extent>(columns.extent, cuts), lanes);
  const Arguments<Extent> arguments{.nest = arguments_of(nest, axes, replay),
                                    .lines = lines.extent,
                                    .line_stride = lines.strides[0],
                                    .tap_stride = taps.strides[0],
                                    .task_channels = task_channels};
  Launch launch = make_launch<Generator>(nest, arguments, form_of(nest, axes), shaping);
  launch.tasks = strips * ceil_div(columns.extent, task_channels);
  launch.operations = 2 * results * depth;
  launch.cycles = cycles;
  return launch;
}

}  // namespace wick::kernels
