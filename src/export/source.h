// All that a file is made from.
//
// Graphs number their storages alike: the inputs, then the weights, and far above those the
// outputs.
#pragma once

#include <span>

#include "export/algebra.h"
#include "ir/graph.h"
#include "runtime/memory.h"

namespace wick::exporting {

inline constexpr int kFirstOutput = 1 << 28;

/// A parameter, a buffer or a constant.
struct Weight {
  Memory elements;
  int64_t bytes = 0;
  /// Whether it is only ever read as signed bytes.
  bool has_bytes = false;
  bool is_written = false;
};

/// As a `format::Parameter`, with an extent for its number.
struct Scalar {
  Extent number;
  bool is_real = false;
  double factor = 0;
  double exponent = 0;
};

struct Lowered {
  Graph graph;
  std::vector<Shape> output_shapes;
  std::vector<Scalar> scalars;
};

/// The sizes for which the model makes the same calls.
struct Family {
  Box box;
  /// If not empty: why it cannot take them.
  std::string refusal;
  /// What `lower` needs to know of the sizes.
  std::vector<format::Number> formulas;
  /// It gets an extent for each formula.
  std::function<Lowered(const Shape&)> lower;
};

struct Source {
  /// It has its sizes, inputs, outputs and nesting. Its conditions refer to its numbers.
  format::ModelT model;
  std::vector<Weight> weights;
  /// Of all its storages.
  std::set<DType> dtypes;
  /// Their boxes tile that of the sizes.
  std::vector<Family> families;

  int first_weight() const { return count(model.inputs); }

  Words example() const;
  /// Whether the sizes meet the conditions.
  bool allows(const Words& sizes) const;
  /// Such as `batch = 2, length = 7`.
  std::string describe(const Words& sizes) const;
};

}  // namespace wick::exporting
