// A nest is what one kernel does: a loop domain, strided accesses to buffers, and a formula.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "ir/tiling.h"

namespace wick {

struct Access {
  int buffer = -1;  // None for a Position.
  View view;        // Over the nest's domain.
  // One entry for each index that a gather or scatter adds to the position.
  Shape index_strides;
  Shape index_bounds;
};

/// One step of the formula. Operands are earlier terms.
struct Term {
  enum class Kind : uint8_t {
    Constant,
    Position,  // Where the access points, as an i64.
    Load,      // (indices...)
    Arith,
    Reduce,   // Over the nest's serial axes.
    Scan,     // Along the nest's one serial axis.
    Product,  // The contraction of the two accesses `kLeft` and `kRight`.
    Store,    // (value, indices...). With `bits` set, `arith` combines it with what is there.
  };

  Kind kind = Kind::Constant;
  DType dtype = DType::F32;
  std::vector<int> operands;
  int access = -1;
  Arith arith = Arith::Add;
  int64_t bits = 0;

  bool operator==(const Term&) const = default;
  bool scatters() const { return kind == Kind::Store && (operands.size() > 1 || bits != 0); }
};

using Terms = std::vector<Term>;

/// The sum inside a Product. The domain's last axis runs over the right operand's columns.
struct Contraction {
  static constexpr int kLeft = 0;
  static constexpr int kRight = 1;
  /// Winograd may have this one too: the bool that makes it sum directly.
  static constexpr int kIsDirect = 2;
  /// And a ragged matmul this one.
  static constexpr int kEnds = 2;

  Op op = Op::Contract;
  /// The left operand's axes beyond the domain. For Winograd, all of its axes.
  Shape depth;
  Shape left_strides;
  DType left_dtype = DType::F32;
  DType right_dtype = DType::F32;
  bool has_nibbles = false;
  bool has_pairs = false;
  /// If 0, the right operand is not packed, and has these strides along the depth and the columns,
  /// or for Winograd along its own axes.
  int panel_width = 0;
  Shape right_strides;
  WinogradTiling tiling;
  /// Whether Winograd's right operand holds taps, and not points.
  bool transforms_weights = false;
  /// Of a ragged matmul: how many matrices it has, and their strides in the right operand and in
  /// the ends.
  Shape matrices;
  /// How many of the nest's accesses are its own.
  int operands = 2;
};

struct Nest {
  Shape domain;
  /// By axis: whether its iterations depend on each other, so that one thread runs them in order.
  std::vector<bool> serial;
  std::vector<Access> accesses;
  Terms terms;
  std::optional<Contraction> contraction;
  /// A copy of one whole buffer to another, which vanishes if the two can share memory.
  bool is_transfer = false;
  /// The operators that it comes from, in order.
  std::vector<std::string_view> origins;

  explicit Nest(const Shape& shape) : domain(shape), serial(shape.size()) {}

  /// These return the position of the item, or of an equal one that the nest already has.
  int add(const Access& access);
  int add(const Term& term);
  void add_origin(std::string_view origin);

  bool has_serial_axes() const;
  /// Whether it only stores what it loads.
  bool is_copy() const;
  /// Maps the domain to the row-major order of its axes that are not serial.
  View parallel_view() const;
  /// Drops the terms and accesses that no store needs.
  void prune();
  std::string name() const;
};

/// From the operators in a kernel, as in `convolution_native_batch_norm_relu`.
std::string kernel_name(const std::vector<std::string_view>& origins);

/// Makes a new nest's first accesses the operands of a contraction, which lie as given.
void set_contraction(Nest& nest, const Node& product, std::vector<Access> operands,
                     DType left_dtype, DType right_dtype);

/// One nest that does the work of both, if `next` needs of `first` only values that the same
/// iteration has at hand.
std::optional<Nest> merge(const Nest& first, const Nest& next);

}  // namespace wick
