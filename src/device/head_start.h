// Runs a step that repeats on the spare cores, while it is still being recorded.
//
// A trace that begins like a recent one is expected to end like it, and so to get the same plan.
// That plan starts behind a gate, which lets each step through once the recording has reached the
// storages and scalars that it reads. It stops short of any write to an existing storage. At the
// cut the trace is looked up as ever. If it has that plan, this thread joins the run, and else the
// run is dropped. Either way the result is what it would have been without.
#pragma once

#include "device/precedents.h"
#include "device/runner.h"

namespace wick {

/// Each recorder has one. Use it under the device lock.
class HeadStart {
 public:
  /// Call it after each instruction.
  void follow(const DeviceTrace& trace, int64_t settings) {
    if (trace.size() == 1) first_call_ = Clock::now();
    if (trace.size() == kFirstLook) begin(trace, settings);
    if (run_ && trace.size() % kStride == 0) advance(trace);
  }
  /// As `Runner::run`, for the trace that it has followed.
  [[nodiscard]] bool run(const std::shared_ptr<const Executable>& plan, const DeviceTrace& trace,
                         int64_t settings);
  /// Call it before that trace ends in any other way.
  void abandon();

  /// Abandons the one that is under way, and ends the threads. No trace may be running.
  static void stop();

 private:
  // In instructions.
  static constexpr int kFirstLook = 8;
  static constexpr int kStride = 4;

  /// A storage that was bound early, and the window that it was expected to have.
  struct Guess {
    int slot;
    int64_t start;
  };

  void begin(const DeviceTrace& trace, int64_t settings);
  void advance(const DeviceTrace& trace);
  bool bind_early(const Port& port, const DeviceTrace& trace);
  bool has_held(const Executable& plan, const DeviceTrace& trace);
  bool finish(const DeviceTrace& trace);
  void end();

  Precedents precedents_;
  Clock::time_point first_call_;

  // Of the run that is under way.
  std::optional<Run> run_;
  const Precedent* precedent_ = nullptr;
  Precedent::Progress progress_;
  int bound_ports_ = 0;
  int bound_parameters_ = 0;
  Words parameters_;  // The trace's own move as it grows.
  std::vector<Guess> guesses_;
  Gate gate_;
  Outcome outcome_;
};

}  // namespace wick
