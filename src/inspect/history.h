// Remembers what was compiled, to say why the next program had to be.
#pragma once

#include <deque>
#include <functional>
#include <map>

#include <memory>
#include "trace/trace.h"

namespace wick {

/// What sets a program apart from the nearest earlier one.
struct Change {
  enum class Kind : uint8_t {
    Unrelated,  // No earlier program has half of its operators.
    Operators,
    Argument,
    Shape,
    Output,
    Layout,
    Nothing,
  };

  Kind kind = Kind::Unrelated;
  /// What changed, such as "`exponent` of aten::pow.Tensor_Scalar", and how.
  std::string subject;
  std::string predicate;
  int position = -1;
  /// Programs are numbered from 1.
  int program = 0;
  int nearest = 0;
  /// How many programs of its family were compiled for this subject, itself included.
  int repeats = 0;

  std::string sentence() const { return subject + ' ' + predicate; }
};

class CompileHistory {
 public:
  using ArgumentNames = std::function<std::string(const Operator& op, int position)>;

  explicit CompileHistory(ArgumentNames names) : names_(std::move(names)) {}

  /// `outputs` says, by storage, which the program writes out.
  Change add(const Trace& trace, const std::vector<bool>& outputs);

 private:
  struct Program {
    int number;
    Trace outline;
    Words operators;
    // By storage.
    std::vector<bool> outputs;
    std::vector<bool> are_private;
    /// By subject. A program joins the family of its nearest.
    std::shared_ptr<std::map<std::string, int>> family;
  };

  const Program* nearest_to(const Program& program) const;
  Change compare(const Program& earlier, const Program& later) const;

  ArgumentNames names_;
  std::deque<Program> programs_;
  int64_t instructions_ = 0;
  int last_number_ = 0;
};

}  // namespace wick
