// The way back from panels to the matrix that was packed into them.
#pragma once

#include "backend/backend.h"
#include "cpu/schedule/schedule.h"

namespace wick {

Original original_of(const PackedMatrix& matrix, const Words& replay);

}  // namespace wick
