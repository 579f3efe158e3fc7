// For host code that must undo what it did after a call that turns out to have failed.
#pragma once

#include <cstdint>

namespace wick {

/// How many errors of pending work this thread has been told of.
inline thread_local int64_t late_errors = 0;

}  // namespace wick
