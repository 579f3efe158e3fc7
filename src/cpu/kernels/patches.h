// The patches of a batch of images, as the two Winograd generators read them.
#pragma once

#include "cpu/kernels/space.h"
#include "ir/tiling.h"

namespace wick::kernels {

/// Channels-last, with the channels adjacent.
struct Images {
  loops::Reg start;
  loops::Regs extents;  // Images, height, width and channels.
  loops::Regs strides;

  /// Beyond the image, a patch repeats its edge.
  loops::Reg pixel(const loops::Regs& corner, int y, int x, loops::Reg channel) const;
};

/// Visits the patches from `first` up to `end` of a grid of images, rows and columns. The body gets
/// each one's number from `first`, and the image, row and column of its corner.
void for_each_patch(loops::Builder& builder, loops::Reg first, loops::Reg end,
                    const loops::Regs& grid, const WinogradTiling& tiling,
                    const std::function<void(loops::Reg patch, const loops::Regs& corner)>& body);

/// Stores a vector for one of a patch's points, which lie `point_stride` apart.
void store_point(loops::Reg target, loops::Reg point_stride, int points_across, int y, int x,
                 loops::Reg vector);

/// Transforms one vector of channels of a patch.
void transform_patch(const Images& images, const loops::Regs& corner, loops::Reg channel,
                     const WinogradTiling& tiling, int lanes, bool is_masked, loops::Reg target,
                     loops::Reg point_stride);

/// The stride that spreads rows of this length over the cache's sets: an odd number of lines.
Extent spread_stride(Extent length, DType dtype);

}  // namespace wick::kernels
