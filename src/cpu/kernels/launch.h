// How a generator describes a kernel and a call of it.
//
// It declares its arguments once, as a struct over the type of a number. The planner fills that
// with extents, and the generator gets the same struct with registers. All else that the generator
// is given becomes the key, so two calls share machine code only if it would come out the same.
//
// The extents are constants, except in an exported model, whose one launch serves many sizes. So a
// choice that bears only on speed reads a `hint()`, and one that the code relies on uses
// `coincide`.
#pragma once

#include <functional>

#include "cpu/model/machine.h"
#include "ir/extent.h"
#include "loops/builder.h"
#include "runtime/memory.h"
#include "support/fields.h"

namespace wick::kernels {

/// A kernel that is yet to be looked up or generated, and how to call it.
struct Launch {
  Words key;
  std::function<loops::Kernel()> generate;
  Shape arguments;
  Extent tasks = 1;
  /// An estimate, for all tasks on one thread.
  double cycles = 0;
  Extent workspace_bytes;
  /// The arithmetic of a contraction, as if it were done directly.
  double operations = 0;
  /// What its method leaves of their time in float32. Winograd's needs fewer, and bytes are
  /// quicker.
  double operation_cost = 1;
  /// The cycles of the thread that has most to do, where tasks differ or repeat each other's work.
  double longest_share = 0;

  /// At the sizes at hand. It has no code yet.
  KernelCall call_on(int threads) const {
    KernelCall call{.arguments = hints_of(arguments),
                    .tasks = tasks.hint(),
                    .workspace_bytes = round_up(workspace_bytes.hint(), kAlignment),
                    .operations = operations,
                    .least_operations = operations * operation_cost,
                    .cycles = cycles,
                    .longest_share = longest_share};
    share_among(call, threads);
    return call;
  }
};

/// The reverse of `flatten`, inside a kernel.
class ArgumentReader {
 public:
  ArgumentReader(loops::Builder& builder, const Words& lengths)
      : builder_(builder), length_(lengths.begin()) {}

  void read(loops::Reg& number) { number = builder_.argument(position_++); }
  template <typename Item>
  void read(std::vector<Item>& list) {
    list.resize(*length_++);
    for (Item& item : list) read(item);
  }
  template <typename Struct>
  void read(Struct& object) {
    for_each_field(object, [&](auto& field) { read(field); });
  }

 private:
  loops::Builder& builder_;
  Words::const_iterator length_;
  int position_ = 0;
};

/// The code is what `Generator{builder, arguments, choices...}.generate()` writes. It is named
/// after the `step`, which must outlive the launch. The caller adds the tasks and their costs.
template <typename Generator, template <typename> typename Arguments, typename Step,
          typename... Choices>
Launch make_launch(const Step& step, const Arguments<Extent>& arguments, Choices... choices) {
  Launch launch;
  Words lengths;
  flatten(arguments, launch.arguments, lengths);
  append_list(launch.key, lengths);
  (flatten(choices, launch.key, launch.key), ...);
  launch.generate = [&step, lengths = std::move(lengths), ... choices = std::move(choices)] {
    loops::Builder builder(step.name());
    Arguments<loops::Reg> registers;
    ArgumentReader(builder, lengths).read(registers);
    Generator{builder, registers, choices...}.generate();
    return std::move(builder).finish();
  };
  return launch;
}

}  // namespace wick::kernels
