// The graph's primitives, and the one table of what the compiler knows about each.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>

namespace wick {

enum class Op : uint8_t {
  Input,         // The elements that storage `immediate` holds when the program starts.
  Parameter,     // Scalar number `immediate` of the trace, i64 or f64.
  Constant,      // The scalar whose Literal bits are `immediate`.
  Iota,          // 0, 1, 2, ...
  Arith,         // Elementwise. Each operand has the result's shape or is a scalar.
  View,          // See view.h.
  Gather,        // (source, indices...): source[i..., indices[i...]...], or 0 if out of range.
  Pad,           // (source, fill)
  Concat,        // (pieces...)
  Update,        // (base, values, indices...): base, with the values written through a view whose
                 // trailing axes the indices select in; out of range, nothing is written. Only axes
                 // of stride 0 may hit an element twice. With `immediate` set, `arith` combines.
  Reduce,        // Combines with `arith`. The reduced axes stay, with extent 1.
  Scan,          // The running combination along one axis.
  Sort,          // For each row of [rows, n], of i32 or i64, the positions of its k lowest elements
                 // in ascending order: [rows, k]. Equal ones keep their order.
  Matmul,        // [batch..., m, k] times [batch..., k, n], of floats or of i32.
  RaggedMatmul,  // (a [m, k], b [e, k, n], ends [e] of i64, ascending). The rows of `a` up to
                 // ends[i] that are left meet b[i], and the last matrix takes all the rest. The CPU
                 // may pack [e, panels, k, width].
  Convolution,   // (input [n, c, space...], weight [out, c / groups, window...]), with no padding.
                 // The input may have positions to spare. It and the next may be `kDirect`.
  Correlation,   // (a convolution's input, its result's gradient) gives its weight's gradient.
  Contract,   // [outer..., k...] times [outer..., k, n] gives [outer..., n]. The right operand may
              // be packed as [outer..., panels, k, width], and may have a narrower type. So may
              // the left one, as dots.h describes.
  Depthwise,  // As Contract, but each column has its own left operand: [outer..., k..., n].
              // That may be bytes, which are summed as f32.
  Winograd,   // A convolution of [n, h, w, c] with no padding, whose window follows from the
              // result's shape [n, rows, columns, out]. `immediate` is its WinogradTiling's side.
              // The weights are transformed [panels, points, c, width], or 3x3 ones that are packed
              // [panels, c, 3, 3, width] or plain [out, c, 9], with adjacent taps. If a third
  // operand, a scalar bool, is true, it sums directly, and transformed weights hold each
  // tap at the point in its place.
  WinogradGradient,  // (that input, its result's gradient). It gives a 3x3 weight's gradient as
                     // sums over parts of the patches: [parts, panels, c, 9, width].
  Attention,  // (query [b, h, g, l, d], key and value [b, h, s, d], scale, [mask [b, h, g, l, s],
              // [fill]]), with the flags below as `immediate`. It gives, flat, the result
              // [b, l, h, g, d] and then each softmax's log-sum-exp [b, h, g, l]. For few
              // queries, key and value may share a narrower type.
  AttentionGradient,  // (query, key, value, scale, the result's gradient, log-sum-exp, the dot
                      // products of result and gradient, [mask]). It gives, flat, the gradients of
                      // the query [b, l, h, g, d], the key [b, s, h, d] and the value.
  Argument,           // Scalar number `immediate` of a loop's body. See loop.h.
  Loop,     // (weight, first state, inputs..., the body's results...). It may run `kBackwards`.
  Copy,     // The operand, with its order of axes pinned: views do not fold across it.
            // It may be `kStored`.
  Keep,     // A copy that later runs reuse until a storage that it comes from changes.
            // A second operand is a matrix, all of one storage, that it holds in panels.
  Check,    // An effect: the program fails unless the scalar operand is true.
  Library,  // Runs instruction `immediate` of the trace on the host framework's kernel. The
            // operands are the contents of the storages `reads`. An effect if it `may_fail`.
  Result,   // (library call): what storage `immediate` holds after the call.
};

/// With fewer queries, attention's lanes run along the features, and its scores take little memory.
inline constexpr int64_t kFewestFusedQueries = 8;

/// Of a convolution or a correlation: each result is computed from its own terms alone.
inline constexpr int64_t kDirect = 1;
/// Of a contraction: see dots.h.
inline constexpr int64_t kNibbles = 1;
inline constexpr int64_t kPairs = 2;
/// Of a loop.
inline constexpr int64_t kBackwards = 1;
/// Of a copy: it reaches memory where it stands in the graph.
inline constexpr int64_t kStored = 1;

// The flags of attention.
inline constexpr int64_t kCausal = 1;
/// As in a plain softmax. Otherwise a query that may attend to nothing gives zeros.
inline constexpr int64_t kEmptyRowsAreNan = 2;
/// Where the mask is +infinity, the scalar `fill` replaces the score.
inline constexpr int64_t kMaskFills = 4;

struct OpTraits {
  enum Flag : uint8_t {
    /// Only the CPU's passes make it, so no other back end meets it.
    kCpuOnly = 1,
    /// Each element comes from at most one element of each operand, whose place is known ahead.
    kElementwise = 2,
    /// Its users may compute it, element by element, as they need it.
    kInlinable = 4,
    /// A sum of products of its first two operands, to which an epilogue can be fused.
    kContraction = 8,
    /// A kernel with nothing fused into it.
    kRoutine = 16,
    /// It can stop the program, and so stays even if nothing needs its value.
    kEffect = 32,
    /// Its text has the `immediate` as a number.
    kNumbered = 64,
  };

  Op op;
  std::string_view name;
  int flags = 0;
  std::array<std::string_view, 3> attribute_names;
  /// The words that stand for the lowest bits of the immediate.
  std::array<std::string_view, 2> keywords;

  constexpr bool has(int any) const { return (flags & any) != 0; }
  constexpr std::span<const std::string_view> attributes() const {
    return {attribute_names.begin(), std::ranges::find(attribute_names, std::string_view())};
  }
};

inline constexpr std::array kOpTraits = [] {
  using enum OpTraits::Flag;
  return std::to_array<OpTraits>({
      {Op::Input, "input", kElementwise | kNumbered},
      {Op::Parameter, "parameter", kElementwise | kInlinable | kNumbered},
      {Op::Constant, "constant", kElementwise | kInlinable},
      {Op::Iota, "iota", kElementwise | kInlinable},
      {Op::Arith, "arith", kElementwise | kInlinable},
      {Op::View, "view", kElementwise | kInlinable, {"strides", "offset"}},
      {Op::Gather, "gather", kInlinable},
      {Op::Pad, "pad", 0, {"before"}},
      {Op::Concat, "concat", 0, {"axis"}},
      {Op::Update, "update", 0, {"shape", "strides", "offset"}},
      {Op::Reduce, "reduce", 0, {"axes"}},
      {Op::Scan, "scan", 0, {"axis"}},
      {Op::Sort, "sort", kRoutine},
      {Op::Matmul, "matmul", kContraction},
      {Op::RaggedMatmul, "ragged_matmul", kContraction},
      {Op::Convolution, "convolution", kContraction, {"stride", "dilation"}, {"direct"}},
      {Op::Correlation, "correlation", kContraction, {"stride", "dilation"}, {"direct"}},
      {Op::Contract, "contract", kCpuOnly | kContraction, {}, {"nibbles", "pairs"}},
      {Op::Depthwise, "depthwise", kCpuOnly | kContraction},
      {Op::Winograd, "winograd", kCpuOnly | kContraction | kNumbered},
      {Op::WinogradGradient, "winograd_gradient", kCpuOnly | kRoutine | kNumbered},
      {Op::Attention, "attention", kRoutine | kNumbered},
      {Op::AttentionGradient, "attention_gradient", kRoutine | kNumbered},
      {Op::Argument, "argument", kNumbered},
      {Op::Loop, "loop", kRoutine, {"fed", "products"}, {"backwards"}},
      {Op::Copy, "copy", kInlinable, {}, {"stored"}},
      {Op::Keep, "keep", kCpuOnly},
      {Op::Check, "check", kEffect},
      {Op::Library, "library", kEffect | kNumbered, {"reads", "writes", "may_fail"}},
      {Op::Result, "result", kNumbered},
  });
}();

constexpr const OpTraits& traits_of(Op op) { return kOpTraits.at(static_cast<size_t>(op)); }
static_assert(std::ranges::all_of(kOpTraits,
                                  [](const OpTraits& row) { return &traits_of(row.op) == &row; }),
              "an operation's row stands at its number");

constexpr bool is_portable(Op op) { return !traits_of(op).has(OpTraits::kCpuOnly); }
constexpr bool is_contraction(Op op) { return traits_of(op).has(OpTraits::kContraction); }

}  // namespace wick
