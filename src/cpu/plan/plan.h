// The CPU's executable: a schedule at actual extents.
#pragma once

#include "backend/backend.h"
#include "cpu/model/machine.h"
#include "cpu/schedule/schedule.h"

namespace wick {

struct Plan final : Executable {
  const Interface& interface() const override { return image.interface; }
  Outcome run(Buffers& buffers, Context& context) const override {
    return wick::run(image, buffers, context);
  }

  Image image;
  // What it was made from, for whoever inspects it. A run needs neither.
  const Schedule* schedule = nullptr;
  kernels::Machine machine;
};

}  // namespace wick
