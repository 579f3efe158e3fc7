// Each thread's pending trace, and the decision when and how it runs.
#pragma once

#include <span>

#include "device/compile_policy.h"
#include "device/cuts.h"
#include "device/device_trace.h"
#include "device/lock.h"

namespace wick {

class HeadStart;

/// Use it under the device lock. What runs a trace lets go of the lock meanwhile. The trace stays
/// among the uses of its storages until it is done, which keeps out all that would conflict.
class Recorder {
 public:
  struct Operand {
    Storage* storage;
    DType dtype;
    bool is_written;
  };

  Recorder();
  ~Recorder();
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  static Recorder& current();

  DeviceTrace& trace() { return trace_; }

  // Recording an instruction: `admit`, `slot_of` for each operand and result, the instruction
  // itself, and `add_work`. Only the first can run anything. `settings` are the host's at the call.
  // A trace has one set of them, and runs under it.
  void admit(std::span<const Operand> operands, int64_t settings);
  int slot_of(const std::shared_ptr<Storage>& storage, DType dtype);
  void add_work(const Work& work, bool must_compile);

  /// Runs the pending work, and throws the first error that this thread has not been told of.
  void flush();
  /// The same, but leaves alone pending work that cannot fail.
  void check();

  /// Whether a write can pass the pending work: none uses the storage, or could fail before it.
  /// Nor must it need the old contents from an accelerator.
  bool may_write_at_once(Storage& storage) const;

  /// Runs whichever traces stand in the way of reading, or also writing, the storage's bytes. None
  /// does then, until the lock is let go of again.
  static void settle(Storage& storage, bool writes);
  /// Runs the traces of all threads.
  static void sync();
  /// How many traces this thread has executed.
  static int64_t own_executions();

  /// Makes `recorder` this thread's, until a call with null. Whatever would run its trace throws.
  static void divert(Recorder* recorder);
  /// Gives up the pending work without running it.
  DeviceTrace take_trace();

 private:
  static Recorder& take_idle();
  /// A recorder whose trace must run before `user` can have that operand, or null.
  static Recorder* in_the_way(const Operand& operand, const Recorder* user);
  static void clear_the_way(std::span<const Operand> operands, Recorder* user);

  bool has_outputs() const;
  /// Or waits, if another thread is running it. `awaited` is the storage whose bytes the caller
  /// needs.
  void run(bool is_bound = false, const Storage* awaited = nullptr);
  std::exception_ptr execute();
  void raise_error();
  /// Takes the trace off its storages' lists of uses.
  void leave_storages();
  void start_afresh(bool was_bound);

  DeviceTrace trace_;
  CutPolicy cuts_;
  std::unique_ptr<HeadStart> head_start_;
  int64_t settings_ = 0;
  Work work_;
  bool must_compile_ = false;
  std::exception_ptr error_;
  bool is_taken_ = false;
  bool is_running_ = false;
  int64_t runs_ = 0;
  /// How many of its latest traces had come before.
  int64_t repeats_ = 0;
};

}  // namespace wick
