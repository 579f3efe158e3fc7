// torchvision's `roi_align`. A bin is the mean of a grid of bilinear samples, and so a weighted sum
// of pixels whose weights are a product of one for the row and one for the column.

#include "lower/aten/resampling.h"
#include "lower/aten/shortcuts.h"

namespace wick::shortcuts {
namespace {

// The axes that the terms have: box, bin's row, bin's column, row tap, column tap, channel.
constexpr int kRank = 6;

class Regions {
 public:
  /// The arguments after the map are the same in both directions.
  Regions(Call& call, Shape images)
      : images_(std::move(images)),
        boxes_(call.get<Value>(1, Promotion::Arithmetic)),
        scale_(call.get<double>(2)),
        bins_(call.get<Shape>(3)),
        most_samples_(call.get<Shape>(4)),
        is_adaptive_(call.get<bool>(5)),
        is_aligned_(call.get<bool>(6)) {
    const Taps rows = taps(0);
    const Taps columns = taps(1);
    indices_ = {along(cast(slice(boxes_, 1, 0, 1), DType::I64), 0, kRank), rows.index,
                columns.index};
    weights_ = *rows.weight * *columns.weight;
  }

  /// From and to channels-last maps.
  Value pool(Value images) const {
    const Value sums = sum(gather(view(images, pixels()), indices_) * weights_, {3, 4});
    return reshape(sums, {boxes_.size(0), bins_[0], bins_[1], images_[1]});
  }
  Value spread(Value pooled) const {
    const Value blank = zeros(pooled.graph(), permuted(images_, {0, 2, 3, 1}), pooled.dtype());
    return update(blank, pixels(), unsqueeze(unsqueeze(pooled, 3), 3) * weights_, indices_,
                  Arith::Add);
  }

 private:
  View pixels() const {
    const View maps = View::contiguous(permuted(images_, {0, 2, 3, 1}));
    const Shape terms = {boxes_.size(0),       bins_[0],  bins_[1], 2 * most_samples_[0],
                         2 * most_samples_[1], images_[1]};
    return {joined(terms, part(maps.shape, 0, 3)),
            joined(Shape{0, 0, 0, 0, 0, 1}, part(maps.strides, 0, 3)), 0};
  }

  /// Down the map for axis 0, and across it for 1. A tap that adds nothing has the index -1.
  Taps taps(int axis) const {
    Graph& graph = boxes_.graph();
    const Shape shape = {boxes_.size(0), bins_[axis], most_samples_[axis], 2};
    const auto number = [&](int own_axis) {
      return cast(coordinate(graph, shape, own_axis), boxes_.dtype());
    };
    const auto edge = [&](int column) {
      return along(slice(boxes_, 1, column - axis, 1), 0, 4) * scale_ - (is_aligned_ ? 0.5 : 0);
    };
    const Value start = edge(2);
    const Value length = is_aligned_ ? edge(4) - start : maximum(edge(4) - start, 1);
    const Value bin = length / extent_like(length, bins_[axis]);
    const Value samples =
        is_adaptive_ ? formula(Arith::Ceil, bin) : extent_like(bin, most_samples_[axis]);
    const Value place = start + number(1) * bin + (number(2) + 0.5) * bin / samples;
    const Value size = extent_like(place, images_[2 + axis]);
    const Value counts = (number(2) < samples) & (place >= -1) & (place <= size);
    const Value inside = minimum(maximum(place, 0), size - 1);
    const Value pixel = formula(Arith::Floor, inside) + number(3);
    Shape spread(kRank, 1);
    spread[0] = shape[0];
    spread[1 + axis] = shape[1];
    spread[3 + axis] = 2 * shape[2];
    const auto table = [&](Value x) { return reshape(stored_copy(broadcast(x, shape)), spread); };
    return {table(cast(where(counts, minimum(pixel, size - 1), -1), DType::I64)),
            table(where(counts, (1 - abs(pixel - inside)) / samples, 0))};
  }

  Shape images_;
  Value boxes_;
  double scale_;
  Shape bins_, most_samples_;
  bool is_adaptive_, is_aligned_;
  Values indices_;
  Value weights_;
};

}  // namespace

Results roi_align(Call& call) {
  const Value images = call.get<Value>(0, Promotion::Arithmetic);
  return {move_axis(Regions(call, images.shape()).pool(copy(move_axis(images, 1, -1))), -1, 1)};
}

Results roi_align_backward(Call& call) {
  const Value grad = call.get<Value>(0, Promotion::Arithmetic);
  return {move_axis(Regions(call, call.get<Shape>(7)).spread(stored_copy(move_axis(grad, 1, -1))),
                    -1, 1)};
}

}  // namespace wick::shortcuts
