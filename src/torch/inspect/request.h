// Tells diagnostics why the device was entered.
#pragma once

#include <string_view>

#include "device/observer.h"

namespace wick {
struct Instruction;
}

namespace wick::bridge {

enum class Purpose : uint8_t {
  Record,
  Fallback,
  Draw,  // A random operator, which runs at once by design.
  LibraryCall,
  HostRead,
  RawAccess,
  Sync,
  OptimizerStep,
  CompiledGraph,
};

struct Visit;

/// Whatever runs while it lives is put down to its purpose, and to the user's line. Unless someone
/// watches, it only tests a flag. Make the outermost one before taking the device lock: finding the
/// line waits for Python's lock, which should not hold up other threads' programs.
class Request {
 public:
  explicit Request(Purpose purpose, std::string_view op = {},
                   const Instruction* instruction = nullptr) {
    if (Observer::is_watched.load(std::memory_order_relaxed)) [[unlikely]]
      visit_ = begin(purpose, op, instruction);
  }
  ~Request() {
    if (visit_ != nullptr) [[unlikely]]
      end(visit_);
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

 private:
  static Visit* begin(Purpose purpose, std::string_view op, const Instruction* instruction);
  static void end(Visit* visit);

  Visit* visit_ = nullptr;
};

}  // namespace wick::bridge
