#include "cpu/kernels/space.h"

#include <algorithm>

namespace wick::kernels {

using loops::Reg;
using loops::Regs;

constexpr int64_t kLargestNearStride = (int64_t{1} << 31) / 256;  // No vector has more lanes.
constexpr double kLightFormula = 12;
// A larger formula has chains enough of its own, and copies of it would compile slowly.
constexpr double kLargestInterleavedFormula = 48;

void append_axis(AxisList& axes, Axis axis) {
  if (coincide(axis.extent, 1)) return;
  bool continues = !axes.empty();
  for (int i = 0; continues && i < count(axis.strides); ++i) {
    continues = coincide(axes.back().strides[i], axis.strides[i] * axis.extent);
  }
  if (continues) {
    axis.extent *= axes.back().extent;
    axes.pop_back();
  }
  axes.push_back(std::move(axis));
}

AxisList select_axes(const Nest& nest, const Words& replay,
                     const std::function<bool(int)>& wanted) {
  AxisList axes;
  for (int i = 0; i < count(nest.domain); ++i) {
    if (!wanted(i)) continue;
    Axis axis{nest.domain[i].at(replay)};
    for (const Access& access : nest.accesses)
      axis.strides.push_back(access.view.strides[i].at(replay));
    append_axis(axes, std::move(axis));
  }
  return axes;
}

Shape extents_at(const Shape& extents, const Words& replay) {
  Shape values;
  for (const Extent& extent : extents) values.push_back(extent.at(replay));
  return values;
}

Axis unit_axis(const Nest& nest) { return {1, Shape(nest.accesses.size())}; }

Extent volume(const AxisList& axes) {
  Extent product = 1;
  for (const Axis& axis : axes) product *= axis.extent;
  return product;
}

Form form_of(const Nest& nest, const AxisList& axes) {
  Form form{count(axes), nest.terms};
  for (int access = 0; access < count(nest.accesses); ++access) {
    std::vector<Stride>& strides = form.strides.emplace_back();
    for (const Axis& axis : axes) {
      const Extent& stride = axis.strides[access];
      strides.push_back(std::ranges::count(axis.halved, access) > 0               ? Stride::Half
                        : coincide(stride, 0)                                     ? Stride::Zero
                        : coincide(stride, 1)                                     ? Stride::One
                        : coincide(stride, -1)                                    ? Stride::Back
                        : is_at_most(larger(stride, -stride), kLargestNearStride) ? Stride::Near
                                                                                  : Stride::Far);
    }
  }
  return form;
}

std::vector<int> Form::stores() const {
  std::vector<int> found;
  for (int id = 0; id < count(terms); ++id) {
    if (terms[id].kind == Term::Kind::Store) found.push_back(id);
  }
  return found;
}

NestArguments<Extent> arguments_of(const Nest& nest, const AxisList& axes, const Words& replay) {
  NestArguments<Extent> arguments;
  for (const Axis& axis : axes) arguments.extents.push_back(axis.extent);
  for (const Access& access : nest.accesses) {
    Shape strides(axes.size());
    for (int i = 0; i < count(axes); ++i) strides[i] = axes[i].strides[arguments.accesses.size()];
    arguments.accesses.push_back({access.buffer, access.view.offset.at(replay), std::move(strides),
                                  extents_at(access.index_strides, replay),
                                  extents_at(access.index_bounds, replay)});
  }
  return arguments;
}

ViewArguments<Extent> arguments_of(const Access& operand, const Words& replay) {
  const View& view = operand.view;
  return {operand.buffer, view.offset.at(replay), extents_at(view.shape, replay),
          extents_at(view.strides, replay)};
}

Reg start_of(const ViewArguments<Reg>& view, DType dtype) {
  loops::Builder& builder = *view.buffer.builder;
  return builder.advance(builder.buffer(view.buffer, dtype), view.offset);
}

Operands::Operands(loops::Builder& builder, const Form& form, const NestArguments<Reg>& arguments)
    : builder_(builder), form_(form), extents_(arguments.extents), operands_(arguments.accesses) {
  for (int access = 0; access < count(operands_); ++access) {
    for (int axis = 0; axis < form.rank; ++axis) {
      if (const Stride stride = form.strides[access][axis]; stride <= Stride::One)
        operands_[access].strides[axis] = builder.index(stride == Stride::One);
    }
  }
}

Reg Operands::position(int access, const Regs& coordinates) const {
  Reg position = operands_[access].offset;
  for (int axis = 0; axis < count(coordinates); ++axis)
    position = position + coordinates[axis] * operands_[access].strides[axis];
  return position;
}

// One step an axis, so that each lands in the loop over that axis.
Reg Operands::address(int access, DType dtype, const Regs& coordinates) const {
  const Operand& operand = operands_[access];
  Reg address = builder_.advance(builder_.buffer(operand.buffer, dtype), operand.offset);
  for (int axis = 0; axis < count(coordinates); ++axis) {
    address = builder_.advance(address, form_.strides[access][axis] == Stride::Half
                                            ? coordinates[axis] >> 1
                                            : coordinates[axis] * operand.strides[axis]);
  }
  return address;
}

void for_each_index(loops::Builder& builder, Reg begin, Reg end, const Regs& extents,
                    const std::function<void(Reg, const Regs&)>& body) {
  const int rank = count(extents);
  Regs first(rank);
  Reg rest = begin;
  for (int axis = rank - 1; axis >= 0; --axis) {
    first[axis] = rest;
    if (axis == 0) break;
    rest = rest / extents[axis];
    first[axis] = first[axis] - rest * extents[axis];
  }
  builder.loop(begin, end, 1, first, [&](Reg position, Regs index) {
    body(position, index);
    Reg carry = builder.index(1);
    for (int axis = rank - 1; axis >= 0; --axis) {
      index[axis] = index[axis] + carry;
      if (axis == 0) break;
      const Reg wraps = equal(index[axis], extents[axis]);
      index[axis] = where(wraps, 0, index[axis]);
      carry = builder.cast(wraps, DType::I64);
    }
    return index;
  });
}

double formula_cost(const Terms& terms) {
  double cost = 0;
  for (const Term& term : terms) {
    const bool is_slow =
        term.arith == Arith::Div || term.arith == Arith::Sqrt || is_elementary(term.arith);
    cost += term.kind == Term::Kind::Constant            ? 0
            : term.kind == Term::Kind::Arith && !is_slow ? 0.5
            : is_slow                                    ? 10
                                                         : 1;
  }
  return cost;
}

bool is_light(const Terms& terms) { return formula_cost(terms) <= kLightFormula; }

int interleaved_vectors(const Terms& terms) {
  const auto functions = std::count_if(terms.begin(), terms.end(), [](const Term& term) {
    return term.kind == Term::Kind::Arith && is_elementary(term.arith);
  });
  if (functions == 0 || formula_cost(terms) > kLargestInterleavedFormula) return 1;
  return functions == 1 ? 4 : 2;
}

int lanes_for(const Nest& nest, const Target& target) {
  int widest = 1;
  for (const Term& term : nest.terms) widest = std::max(widest, size_of(term.dtype));
  return target.vector_bytes / std::min(widest, 4);
}

}  // namespace wick::kernels
