// Compiles a formula into a kernel that maps arrays, for tests of generated arithmetic.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "cpu/model/target.h"
#include "jit/jit.h"
#include "loops/builder.h"

namespace wick {

class ElementwiseKernel {
 public:
  using Formula = std::function<loops::Reg(const loops::Regs&)>;

  /// An operand of one lane beside wider ones reads the first element of each vector.
  ElementwiseKernel(const std::vector<loops::Type>& operands, const Formula& formula) {
    loops::Builder builder("test");
    for (const loops::Type& type : operands) lanes_ = std::max(lanes_, type.lanes);
    builder.loop(builder.begin(), builder.end(), lanes_, [&](loops::Reg position) {
      loops::Regs values;
      const auto next_buffer = [&](DType dtype) {
        return builder.advance(builder.buffer(builder.index(count(values)), dtype), position);
      };
      for (const loops::Type& type : operands) {
        values.push_back(builder.load(next_buffer(type.dtype), type.lanes));
      }
      const loops::Reg result = formula(values);
      builder.store(next_buffer(result.dtype()), result);
    });
    code_ = jit::load(jit::compile_object(std::move(builder).finish(), host_target().processor));
  }

  template <typename Result, typename Operand>
  std::vector<Result> run(std::vector<std::vector<Operand>> operands) const {
    const size_t size = operands[0].size();
    std::vector<Result> results(size + lanes_);
    std::vector<void*> buffers;
    for (std::vector<Operand>& operand : operands) {
      operand.resize(results.size());
      buffers.push_back(operand.data());
    }
    buffers.push_back(results.data());
    code_.function(buffers.data(), nullptr, 0, static_cast<int64_t>(size), nullptr);
    results.resize(size);
    return results;
  }

 private:
  int lanes_ = 1;
  MachineCode code_;
};

}  // namespace wick
