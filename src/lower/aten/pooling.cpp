#include "aten/pooling.h"

#include "lower/aten/resampling.h"
#include "lower/aten/window.h"

namespace wick {
namespace {

// A max pool's gradient looks at every window that holds an element. Past this many windows,
// scattering each window's one term is less work.
constexpr int kMostHoldersToGather = 4;

/// The last `space` extents of maps that have channels, and perhaps a batch.
Shape extents_of(Value x, int space) {
  require(x.rank() == space + 1 || x.rank() == space + 2);
  require(numel(part(x.shape(), -space - 1)) > 0);
  return part(x.shape(), -space);
}

Shape with_extents(Value x, const Shape& extents) {
  return joined(part(x.shape(), 0, -count(extents)), extents);
}

Window pool_window(Value x, int space, const Axes& size, const Axes& stride, const Axes& padding,
                   const Axes& dilation, bool ceil_mode) {
  Window window(extents_of(x, space), size, stride, padding, dilation, ceil_mode);
  require(window.pads_at_most_half());
  return window;
}

Value fold(Arith combine, Value windowed, int space) {
  return reduce(combine, windowed, part(all_axes(windowed.rank()), -space));
}

Value per_position(Value folded, int space) {
  return reshape(folded, part(folded.shape(), 0, -space));
}

DType place_type(const Shape& extents) {
  return numel(extents) < INT32_MAX ? DType::I32 : DType::I64;
}

/// Each element's position in its map.
Value places(Graph& graph, const Shape& extents) {
  return reshape(cast(iota(graph, numel(extents)), place_type(extents)), extents);
}

/// Of each window in the last `space` axes. The index is the first maximum's, or the last NaN's.
Results maximum_with_index(Value values, Value index, int space) {
  const Value best = fold(Arith::Max, values, space);
  const Value never = index.like(Literal::highest(index.dtype()));
  const Value rank = where(is_nan(values), ~index, where(equal(values, best), index, never));
  const Value first = fold(Arith::Min, rank, space);
  return {per_position(best, space), per_position(cast(maximum(first, ~first), DType::I64), space)};
}

Results max_pool(Value x, const Window& window) {
  const Value index = places(x.graph(), window.extents());
  return maximum_with_index(window.over(x, Literal::lowest(x.dtype())),
                            window.over(index, Literal::highest(index.dtype())), window.space());
}

/// Maps of zeros, with `values` at `indices`.
Value scattered(Value values, Value indices, const Shape& extents, std::optional<Arith> combine) {
  require(indices.dtype() == DType::I64 && indices.shape() == values.shape());
  const int space = count(extents);
  const Shape shape = with_extents(values, extents);
  const bool swaps = has_channels_inner(values, space);
  const auto arranged = [&](Value planes) { return swaps ? transpose(planes) : planes; };
  const Value blank = as_plane(zeros(values.graph(), shape, values.dtype()), space);
  const Value base = zeros(values.graph(), arranged(blank).shape(), values.dtype());
  return reshape(
      arranged(put_along(base, base.rank() - 1 - swaps, arranged(as_plane(indices, space)),
                         arranged(as_plane(values, space)), combine)),
      shape);
}

/// With an axis for the place in a window after each one for the windows, nothing is gathered.
Value tiled_gradient(Value grad, Value indices, const Window& window) {
  Shape positions, tiles;
  for (int i = 0; i < window.space(); ++i) {
    positions = joined(positions, {window.positions()[i], 1});
    tiles = joined(tiles, {window.positions()[i], window.size()[i]});
  }
  const Shape shape = joined(part(grad.shape(), 0, -window.space()), positions);
  const Value place = reshape(iota(grad.graph(), numel(tiles)), tiles);
  return reshape(where(equal(reshape(indices, shape), place), reshape(grad, shape), 0),
                 with_extents(grad, window.extents()));
}

Value max_pool_backward(Value grad, Value x, Value indices, const Window& window) {
  require(grad.shape() == with_extents(x, window.positions()) && indices.shape() == grad.shape() &&
          indices.dtype() == DType::I64);
  const int space = window.space();
  if (window.is_tiling() && !has_channels_inner(grad, space))
    return tiled_gradient(grad, indices, window);
  const Value holders = window.holders(x.graph()).position;
  // With channels innermost the gathers are plain vector loads, as all have the same holders.
  if (holders.size(0) > (has_channels_inner(grad, space) ? kMostHoldersToGather : 1))
    return scattered(grad, indices, window.extents(), Arith::Add);
  const Value table = tabulated(holders);
  const Value place = places(x.graph(), window.extents());
  const Value winners = cast(indices, place.dtype());
  const auto share = [&](int candidate) {
    const Value holder = reshape(slice(table, 0, candidate, 1), window.extents());
    return where(equal(take_from_plane(winners, space, holder), place),
                 take_from_plane(grad, space, holder), 0);
  };
  Value total = share(0);
  for (int i = 1; i < holders.size(0).fixed(); ++i) total = total + share(i);
  return total;
}

Value divisor_of(Value x, const Window& window, bool counts_padding, std::optional<int64_t> given) {
  require(is_float(x.dtype()) || x.dtype() == DType::I64);
  const Value divisor = cast(
      given ? scalar(x.graph(), *given) : window.coverage(x.graph(), counts_padding), x.dtype());
  return divisor.rank() > 0 ? tabulated(divisor) : divisor;
}

Value avg_pool(Value x, const Window& window, bool counts_padding, std::optional<int64_t> divisor) {
  const Value total = fold(Arith::Add, window.over(x, {x.dtype(), 0}), window.space());
  return per_position(total, window.space()) / divisor_of(x, window, counts_padding, divisor);
}

Value avg_pool_backward(Value grad, const Window& window, bool counts_padding,
                        std::optional<int64_t> divisor) {
  grad = grad / divisor_of(grad, window, counts_padding, divisor);
  if (window.is_tiling()) return repeated(grad, window.size());
  for (int i = window.space() - 1; i >= 0; --i) {
    grad = resample(grad, i - window.space(), {window.holders(grad.graph(), i).position, {}});
  }
  return grad;
}

/// Cuts `length` elements into `bins` runs, which share the elements that straddle a cut. Swapping
/// the two numbers gives the bins that hold each element.
struct Bins {
  Bins(Graph& graph, Extent length, Extent bins)
      : longest(coincide(length % bins, 0)   ? length / bins
                : coincide(bins % length, 0) ? 1
                                             : (length + bins - 1) / bins + 1) {
    const Value scaled = iota(graph, bins) * scalar(graph, length);
    start = scaled / scalar(graph, bins);
    end = (scaled + scalar(graph, length + bins - 1)) / scalar(graph, bins);
  }

  /// [longest, bins], running past the end of the shorter bins.
  Value members() const { return start + unsqueeze(iota(start.graph(), longest), 1); }
  Taps taps() const { return {where(members() < end, members(), -1), {}}; }

  Extent longest;
  Value start, end;
};

bool divides(const Shape& bins, const Shape& extents) {
  bool all = true;
  for (int i = 0; i < count(bins); ++i) {
    require(bins[i] > 0);
    all = all && coincide(extents[i] % bins[i], 0);
  }
  return all;
}

Value bin_sizes(Value model, const Shape& extents, const Shape& bins) {
  Value sizes = scalar(model.graph(), 1);
  for (int i = 0; i < count(bins); ++i) {
    const Bins cut(model.graph(), extents[i], bins[i]);
    sizes = sizes * along(cut.end - cut.start, i, count(bins));
  }
  return tabulated(cast(sizes, model.dtype()));
}

Value adaptive_avg_pool(Value x, int space, const Shape& bins) {
  const Shape extents = extents_of(x, space);
  require(count(bins) == space);
  if (divides(bins, extents)) return avg_pool(x, Window::tiling(extents, bins), true, {});
  for (int i = 0; i < space; ++i) {
    if (!coincide(extents[i], bins[i]))
      x = resample(x, i - space, Bins(x.graph(), extents[i], bins[i]).taps());
  }
  return x / bin_sizes(x, extents, bins);
}

Value adaptive_avg_pool_backward(Value grad, Value x, int space) {
  const Shape extents = extents_of(x, space);
  const Shape bins = extents_of(grad, space);
  require(grad.shape() == with_extents(x, bins));
  if (divides(bins, extents))
    return avg_pool_backward(grad, Window::tiling(extents, bins), true, {});
  grad = grad / bin_sizes(grad, extents, bins);
  for (int i = space - 1; i >= 0; --i) {
    if (!coincide(extents[i], bins[i]))
      grad = resample(grad, i - space, Bins(x.graph(), bins[i], extents[i]).taps());
  }
  return grad;
}

Value adaptive_max_pool_backward(Value grad, Value x, Value indices, int space) {
  const Shape extents = extents_of(x, space);
  require(grad.shape() == with_extents(x, extents_of(grad, space)));
  return scattered(grad, indices, extents, Arith::Add);
}

Value max_unpool(Value x, Value indices, int space, const Shape& extents) {
  extents_of(x, space);
  require(count(extents) == space && indices.dtype() == DType::I64);
  for (const Extent& extent : extents) require(extent > 0);
  return scattered(x, checked_index(indices, numel(extents)), extents, {});
}

/// Unlike a pool's, these arguments have a number for each axis.
Window patch_window(Value x, const Shape& extents, const Axes& size, const Axes& dilation,
                    const Axes& padding, const Axes& stride) {
  require(is_float(x.dtype()) || x.dtype() == DType::Bool);
  require(count(extents) == 2 && count(size) == 2 && count(dilation) == 2 && count(padding) == 2 &&
          count(stride) == 2);
  return {extents, size, stride, padding, dilation, false};
}

}  // namespace

Results aten::max_pool2d_with_indices(Value x, const Axes& size, const Axes& stride,
                                      const Axes& padding, const Axes& dilation, bool ceil_mode) {
  return max_pool(x, pool_window(x, 2, size, stride, padding, dilation, ceil_mode));
}

Results aten::max_pool3d_with_indices(Value x, const Axes& size, const Axes& stride,
                                      const Axes& padding, const Axes& dilation, bool ceil_mode,
                                      const View& layout) {
  // Eager mistakes such a volume for a channels-last batch of maps, and refuses it.
  require(x.rank() != 4 || layout.memory_order() != Axes{0, 2, 3, 1});
  return max_pool(x, pool_window(x, 3, size, stride, padding, dilation, ceil_mode));
}

Value aten::max_pool2d_with_indices_backward(Value grad, Value x, const Axes& size,
                                             const Axes& stride, const Axes& padding,
                                             const Axes& dilation, bool ceil_mode, Value indices) {
  return max_pool_backward(grad, x, indices,
                           pool_window(x, 2, size, stride, padding, dilation, ceil_mode));
}

Value aten::max_pool3d_with_indices_backward(Value grad, Value x, const Axes& size,
                                             const Axes& stride, const Axes& padding,
                                             const Axes& dilation, bool ceil_mode, Value indices) {
  return max_pool_backward(grad, x, indices,
                           pool_window(x, 3, size, stride, padding, dilation, ceil_mode));
}

Value aten::avg_pool2d(Value x, const Axes& size, const Axes& stride, const Axes& padding,
                       bool ceil_mode, bool counts_padding, std::optional<int64_t> divisor) {
  return avg_pool(x, pool_window(x, 2, size, stride, padding, {1}, ceil_mode), counts_padding,
                  divisor);
}

Value aten::avg_pool3d(const ResultType& result, Value x, const Axes& size, const Axes& stride,
                       const Axes& padding, bool ceil_mode, bool counts_padding,
                       std::optional<int64_t> divisor) {
  require(!is_half(result.dtype));
  return avg_pool(x, pool_window(x, 3, size, stride, padding, {1}, ceil_mode), counts_padding,
                  divisor);
}

Value aten::avg_pool2d_backward(Value grad, Value x, const Axes& size, const Axes& stride,
                                const Axes& padding, bool ceil_mode, bool counts_padding,
                                std::optional<int64_t> divisor) {
  return avg_pool_backward(grad, pool_window(x, 2, size, stride, padding, {1}, ceil_mode),
                           counts_padding, divisor);
}

Value aten::avg_pool3d_backward(const ResultType& result, Value grad, Value x, const Axes& size,
                                const Axes& stride, const Axes& padding, bool ceil_mode,
                                bool counts_padding, std::optional<int64_t> divisor) {
  require(!is_half(result.dtype));
  return avg_pool_backward(grad, pool_window(x, 3, size, stride, padding, {1}, ceil_mode),
                           counts_padding, divisor);
}

Value aten::adaptive_avg_pool2d(Value x, const Shape& bins) {
  return adaptive_avg_pool(x, 2, bins);
}
Value aten::adaptive_avg_pool3d(Value x, const Shape& bins) {
  return adaptive_avg_pool(x, 3, bins);
}
Value aten::adaptive_avg_pool2d_backward(Value grad, Value x) {
  return adaptive_avg_pool_backward(grad, x, 2);
}
Value aten::adaptive_avg_pool3d_backward(Value grad, Value x) {
  return adaptive_avg_pool_backward(grad, x, 3);
}

Results aten::adaptive_max_pool(Value x, const Axes& output_size) {
  const int space = count(output_size);
  const Shape bins = per_axis(output_size, space);
  const Shape extents = extents_of(x, space);
  if (divides(bins, extents)) return max_pool(x, Window::tiling(extents, bins));
  // A short bin repeats its last element, which changes neither the maximum nor its index.
  Value index = scalar(x.graph(), 0);
  for (int i = 0; i < space; ++i) {
    const Bins cut(x.graph(), extents[i], bins[i]);
    Shape shape(2 * bins.size(), 1);
    shape[i] = bins[i];
    shape[space + i] = cut.longest;
    index = index * scalar(x.graph(), extents[i]) +
            reshape(transpose(minimum(cut.members(), cut.end - 1)), shape);
  }
  const Value narrow = tabulated(cast(index, place_type(extents)));
  return maximum_with_index(take_from_plane(x, space, tabulated(index)), narrow, space);
}

Value aten::adaptive_max_pool2d_backward(Value grad, Value x, Value indices) {
  return adaptive_max_pool_backward(grad, x, indices, 2);
}
Value aten::adaptive_max_pool3d_backward(Value grad, Value x, Value indices) {
  return adaptive_max_pool_backward(grad, x, indices, 3);
}

Value aten::max_unpool2d(Value x, Value indices, const Shape& extents) {
  return max_unpool(x, indices, 2, extents);
}

Value aten::max_unpool3d(Value x, Value indices, const Shape& extents, const Axes& stride,
                         const Axes& padding) {
  require(count(stride) == 3 && count(padding) == 3);
  for (const int64_t step : stride) require(step > 0);
  return max_unpool(x, indices, 3, extents);
}

Value aten::im2col(Value x, const Axes& size, const Axes& dilation, const Axes& padding,
                   const Axes& stride) {
  const Window window = patch_window(x, extents_of(x, 2), size, dilation, padding, stride);
  const Value patches = transpose(transpose(window.patches(x), -4, -2), -3, -1);
  return reshape(patches, joined(part(x.shape(), 0, -3),
                                 {x.size(-3) * numel(window.size()), numel(window.positions())}));
}

Value aten::col2im(Value columns, const Shape& extents, const Axes& size, const Axes& dilation,
                   const Axes& padding, const Axes& stride) {
  const Window window = patch_window(columns, extents, size, dilation, padding, stride);
  const Extent area = numel(window.size());
  const Extent patches = extents_of(columns, 1)[0];
  require(columns.size(-2) % area == 0 && patches == numel(window.positions()));
  const Shape leading = joined(part(columns.shape(), 0, -2), {columns.size(-2) / area});
  const auto [position, offset] = window.holders(columns.graph());
  const Value index = where(position < 0, -1, offset * extent_like(offset, patches) + position);
  const Value terms =
      take_from_plane(reshape(columns, joined(leading, {area * patches})), 1, tabulated(index));
  return reshape(sum(terms, {-3}), joined(leading, extents));
}

}  // namespace wick
