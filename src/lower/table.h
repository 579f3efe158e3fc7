// The operator table as the generator writes it: one entry for each form of each operator.
// docs/adding-an-operator.md explains the fields.
#pragma once

#include <string_view>
#include <vector>

#include "trace/trace.h"

namespace wick {

/// A set of an operator's arguments, by position.
struct ArgumentSet {
  uint64_t bits = 0;

  bool has(int position) const { return ((bits >> position) & 1) != 0; }
};

struct TableEntry {
  enum class Form : uint8_t { Functional, InPlace, Out };

  /// Where the shapes of the results come from.
  enum class Geometry : uint8_t {
    Meta,      // The framework's own rule, which also gives dtypes and strides.
    Lowering,  // A trial run of the lowering. `results` says the rest.
    Probe,     // A trial run of the framework's kernel on zeros.
  };

  /// The common types for which the framework has a kernel.
  enum class DTypes : uint8_t { All, Number, Float, Integer, Integral };

  /// How the common type is found.
  enum class Common : uint8_t {
    Result,    // The first result's.
    Promoted,  // By type promotion among the deciding operands.
    Same,      // The deciding operands must agree.
    First,     // The first deciding operand's, or else the output's.
  };

  enum class Layout : uint8_t {
    Contiguous,
    Preserved,    // As by empty_like.
    Suggested,    // Channels-last if the operand is.
    Pointwise,    // As the operands lie in memory.
    Convolution,  // (input, weight)
    BatchNorm,    // Contiguous if the operand is, else as Suggested.
    HeadsInner,   // Axes 1 and 2 swapped.
  };

  struct Result {
    Layout layout = Layout::Contiguous;
    std::vector<int> operands;
    /// The first of these that is given lends its dtype.
    std::vector<int> typed_like;
    /// Whether it stays f32 where the common type is a 16-bit float.
    bool is_widened = false;
  };

  std::string_view name;
  /// The functional form, which names the framework's rule.
  std::string_view functional;
  Lowering lowering = nullptr;
  Form form = Form::Functional;
  Geometry geometry = Geometry::Meta;
  DTypes dtypes = DTypes::All;
  Common common = Common::Result;
  bool is_pointwise = false;
  /// Whether generated code gives eager's bits: always if it only moves elements, and else for
  /// types other than 16-bit floats, unless `alpha` is given.
  bool is_exact = false;
  /// A bool argument that, if true, ends that.
  int exact_unless = -1;
  bool only_moves = false;
  /// Whether the in-place form ignores the old values.
  bool overwrites = false;
  ArgumentSet converted;  // To the common type.
  ArgumentSet deciding;
  ArgumentSet mixed;       // May be f32 where the common type is a 16-bit float.
  ArgumentSet structural;  // Scalars that the lowering needs to know.
  ArgumentSet varying;     // Floats and ints that it must not specialise on.
  /// Written, though the schema does not say so, when the bool argument `writes_if` is true.
  ArgumentSet writes;
  int writes_if = -1;
  std::vector<Result> results;
};

std::vector<TableEntry> operator_table();

}  // namespace wick
