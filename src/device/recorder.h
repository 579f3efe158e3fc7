// Each thread's pending trace, and the decision when and how it runs.
#pragma once

#include "device/compile_policy.h"
#include "device/cuts.h"
#include "device/device_trace.h"
#include "device/lock.h"

namespace wick {

/// Use it under the device lock.
class Recorder {
 public:
  static Recorder& current();

  DeviceTrace& trace() { return trace_; }

  // Recording an instruction: `make_room`, `admit` for each operand, `slot_of` for each operand
  // and result, the instruction itself, and `add_work`. Only the first two can run anything.
  // `settings` are the host's at the call. A trace has one set of them, and runs under it.
  void make_room(int64_t settings);
  void admit(Storage& storage, DType dtype, bool writes);
  int slot_of(const std::shared_ptr<Storage>& storage, DType dtype);
  void add_work(const Work& work, bool must_compile);

  /// Runs the pending work, and throws the first error that this thread has not been told of.
  void flush();
  /// The same, but leaves alone pending work that cannot fail.
  void check();

  /// Whether a write can pass the pending work: none uses the storage, or could fail before it.
  bool may_write_at_once(Storage& storage) const;

  /// Runs whichever traces stand in the way of reading, or also writing, the storage's bytes.
  /// Returns whether there were any.
  static bool settle(Storage& storage, bool writes);
  /// Runs the traces of all threads.
  static void sync();

  /// Makes `recorder` this thread's, until a call with null. Whatever would run its trace throws.
  static void divert(Recorder* recorder);
  /// Gives up the pending work without running it.
  DeviceTrace take_trace();

 private:
  /// `awaited` is the storage whose bytes the caller needs.
  void run(bool is_bound = false, const Storage* awaited = nullptr);
  std::exception_ptr execute();
  void raise_error();
  /// Takes the trace off its storages' lists of uses.
  void leave_storages();

  DeviceTrace trace_;
  CutPolicy cuts_;
  int64_t settings_ = 0;
  Work work_;
  bool must_compile_ = false;
  std::exception_ptr error_;
  bool is_taken_ = false;
};

}  // namespace wick
