// How a thread's processor rounds, and whether it flushes denormals. Each thread has its own mode.
#pragma once

#include <cfenv>
#include <limits>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace wick {

inline bool flushes_denormals() {
#ifdef __SSE__
  return _MM_GET_FLUSH_ZERO_MODE() == _MM_FLUSH_ZERO_ON;
#else
  const volatile float smallest = std::numeric_limits<float>::min();
  return smallest / 2 == 0;
#endif
}

inline femode_t current_float_mode() {
  femode_t mode;
  fegetmode(&mode);
  return mode;
}

/// Gives this thread a mode for as long as it lives. By default that is IEEE 754's.
class FloatModeScope {
 public:
  explicit FloatModeScope(const femode_t* mode = FE_DFL_MODE) { fesetmode(mode); }
  ~FloatModeScope() { fesetmode(&outer_); }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;

 private:
  femode_t outer_ = current_float_mode();
};

}  // namespace wick
