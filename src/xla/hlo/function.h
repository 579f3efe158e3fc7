// One StableHLO function, as it is being written. The text is MLIR's generic form, in which every
// operation has the same syntax.
#pragma once

#include <functional>
#include <unordered_map>

#include "support/words.h"
#include "xla/pjrt/module.h"

namespace wick::xla {

class Function;

struct Tensor {
  Function* function = nullptr;
  std::string name;
  DType dtype = DType::F32;
  Words shape;
  /// Whether it comes from constants alone.
  bool is_constant = false;

  int rank() const { return count(shape); }
  int64_t numel() const;
};

using Tensors = std::vector<Tensor>;

class Function {
 public:
  Tensor argument(Array array);
  /// Result number `heir` will take over the buffer of argument number `argument`.
  void donate(int argument, int heir) { module_.arguments[argument].heir = heir; }

  /// An operation that has been written before is not written again.
  Tensor add(std::string_view op, const Tensors& operands, DType dtype, const Words& shape,
             const std::string& attributes = {}, const std::string& region = {});
  /// The same for one whose results have the types of these.
  Tensors add_all(std::string_view op, const Tensors& operands, Tensors results,
                  const std::string& attributes, const std::string& region);

  /// The text of a region. `write` gets stand-ins for the `models`, and may use no other tensor of
  /// this function. It gives what the region returns.
  std::string region(const Tensors& models, const std::function<Tensors(const Tensors&)>& write);

  /// It flattens the results.
  Module finish(const Tensors& results) &&;

  /// The operator that the next lines stand for.
  std::string_view origin;

 private:
  Module module_;
  std::string prefix_ = "%";  // A region's names must differ from those around it.
  std::string body_;
  std::unordered_map<std::string, std::string> names_;  // By the text after the name.
};

std::string type_text(DType dtype, const Words& shape);
/// `[1, 2]`, as dimension numbers are written.
std::string list_text(const Words& numbers);
/// `array<i64: 1, 2>`, as other lists are.
std::string array_text(const Words& numbers);
/// A pair for each axis.
std::string padding_text(const Words& before, const Words& after);

}  // namespace wick::xla
