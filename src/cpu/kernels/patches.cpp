#include "cpu/kernels/patches.h"

#include "cpu/kernels/evaluator.h"
#include "cpu/model/tiles.h"
#include "cpu/model/winograd.h"

namespace wick::kernels {

using loops::Reg;
using loops::Regs;

Reg Images::pixel(const Regs& corner, int y, int x, Reg channel) const {
  loops::Builder& builder = *start.builder;
  const auto offset = [&](int axis, int step) {
    return minimum(corner[axis] + step, extents[axis] - 1) * strides[axis];
  };
  const Reg image = builder.advance(builder.advance(start, corner[0] * strides[0]), channel);
  return builder.advance(builder.advance(image, offset(1, y)), offset(2, x));
}

void for_each_patch(loops::Builder& builder, Reg first, Reg end, const Regs& grid,
                    const WinogradTiling& tiling,
                    const std::function<void(Reg, const Regs&)>& body) {
  for_each_index(builder, first, end, grid, [&](Reg patch, const Regs& index) {
    body(patch - first, {index[0], index[1] * tiling.results(0), index[2] * tiling.results(1)});
  });
}

void store_point(Reg target, Reg point_stride, int points_across, int y, int x, Reg vector) {
  loops::Builder& builder = *target.builder;
  builder.store(builder.advance(builder.advance(target, point_stride * x),
                                point_stride * (y * points_across)),
                vector);
}

void transform_patch(const Images& images, const Regs& corner, Reg channel,
                     const WinogradTiling& tiling, int lanes, bool is_masked, Reg target,
                     Reg point_stride) {
  const Reg mask = is_masked ? tail_mask(images.extents[3] - channel, lanes) : Reg();
  winograd::transform_both_axes(
      {tiling.points(0), tiling.points(1)},
      [&](int y, int x) {
        return target.builder->reload(images.pixel(corner, y, x, channel), lanes, mask);
      },
      [](const Regs& line, int) { return winograd::transform_input(line); },
      [&](int y, int x, Reg point) {
        store_point(target, point_stride, tiling.points(1), y, x, point);
      });
}

Extent spread_stride(Extent length, DType dtype) {
  const int64_t line = kLineBytes / size_of(dtype);
  return (ceil_div<Extent>(length, line) / 2 * 2 + 1) * line;
}

}  // namespace wick::kernels
