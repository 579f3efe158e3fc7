// A PJRT plug-in's table of functions, with its errors as exceptions.
#pragma once

#include <pjrt_c_api.h>

#include <string>
#include <string_view>

#include "support/error.h"

namespace wick::xla {

/// It is never unloaded, as its threads run until the process ends.
class Plugin {
 public:
  explicit Plugin(const std::string& path);

  /// Gives the arguments back, with their outputs filled in.
  template <typename Function, typename Arguments>
  Arguments call(Function* PJRT_Api::*function, Arguments arguments) const {
    require_own_process();
    raise((api_->*function)(&arguments));
    return arguments;
  }

  /// For destructors: it does nothing in the child of a `fork`, and never throws.
  template <typename Function, typename Arguments>
  void release(Function* PJRT_Api::*function, Arguments arguments) const {
    if (is_in_own_process()) discard((api_->*function)(&arguments));
  }

  /// Waits for the event, and destroys it. It throws the event's error.
  void await(PJRT_Event* event) const;
  bool is_in_own_process() const;

 private:
  void require_own_process() const;
  void raise(PJRT_Error* error) const;
  void discard(PJRT_Error* error) const;

  const PJRT_Api* api_ = nullptr;
  int process_;
};

/// The first two arguments of `call` and `release`: a function, and its arguments by name.
#define WICK_PJRT(name, ...)                                   \
  &PJRT_Api::PJRT_##name, PJRT_##name##_Args {                 \
    .struct_size = PJRT_##name##_Args_STRUCT_SIZE, __VA_ARGS__ \
  }

// The name and the text must outlive the option.
PJRT_NamedValue text_option(std::string_view name, std::string_view text);
PJRT_NamedValue flag_option(std::string_view name, bool flag);

}  // namespace wick::xla
