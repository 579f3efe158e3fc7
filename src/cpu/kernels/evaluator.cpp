#include "cpu/kernels/evaluator.h"

#include "loops/math/conversions.h"
#include "loops/math/remainder.h"
#include "loops/math/vector_math.h"
#include "support/error.h"

namespace wick::kernels {

using loops::Reg;
using loops::Regs;

Reg tail_mask(Reg active, int lanes) {
  loops::Builder& builder = *active.builder;
  return builder.lane_index(DType::I32, lanes) < builder.cast(minimum(active, lanes), DType::I32);
}

Regs load_transposed(Reg address, Reg stride, Reg first, Reg lines, Reg length, int lanes) {
  loops::Builder& builder = *address.builder;
  Regs square;
  for (int line = 0; line < lanes; ++line) {
    square.push_back(
        builder.reload(builder.advance(address, minimum(first + line, lines - 1) * stride), lanes,
                       tail_mask(length, lanes)));
  }
  return builder.transpose(square);
}

Evaluator::Evaluator(loops::Builder& builder, const Form& form, const Operands& operands,
                     Point point, Regs known)
    : builder_(builder),
      form_(form),
      operands_(operands),
      point_(std::move(point)),
      values_(std::move(known)) {
  values_.resize(form.terms.size());
}

Reg Evaluator::value(int term) {
  if (!values_[term]) values_[term] = compute(form_.terms[term]);
  return values_[term];
}

Stride Evaluator::lane_stride(int access) const {
  return point_.lanes == 1 ? Stride::Zero : form_.strides[access][point_.vector_axis];
}

Evaluator::Location Evaluator::locate(const Term& term, const std::vector<int>& indices) {
  const Operands::Operand& operand = operands_[term.access];
  Location location{operands_.address(term.access, term.dtype, point_.coordinates), 1};
  const auto restrict_to = [&](Reg mask) {
    location.mask = location.mask ? location.mask & mask : mask;
  };
  Reg displacement = builder_.index(0);
  for (int i = 0; i < count(indices); ++i) {
    const Reg index = value(indices[i]);
    restrict_to((index >= 0) & (index < operand.index_bounds[i]));
    displacement = displacement + index * operand.index_strides[i];
  }
  const Stride stride = lane_stride(term.access);
  if (displacement.lanes() > 1) {
    displacement = displacement + builder_.lane_index(DType::I64, point_.lanes) *
                                      operand.strides[point_.vector_axis];
  }
  location.address = builder_.advance(location.address, displacement);
  if (displacement.lanes() == 1 && stride >= Stride::Near) {
    const Reg step = builder_.cast(operand.strides[point_.vector_axis],
                                   stride == Stride::Near ? DType::I32 : DType::I64);
    location.address =
        builder_.advance(location.address, builder_.lane_index(step.dtype(), point_.lanes) * step);
  }
  if (displacement.lanes() > 1 || stride != Stride::Zero) {
    location.lanes = point_.lanes;
    if (point_.mask) restrict_to(point_.mask);
  }
  return location;
}

Reg Evaluator::load_backwards(const Term& term) {
  const Reg last = builder_.advance(operands_.address(term.access, term.dtype, point_.coordinates),
                                    1 - point_.lanes);
  return builder_.reverse(
      builder_.load(last, point_.lanes, point_.mask ? builder_.reverse(point_.mask) : Reg()));
}

Reg Evaluator::load_twice_each(const Term& term) {
  const int axis = point_.vector_axis;
  const int lanes = point_.lanes / 2;
  const Reg left = (operands_.extents()[axis] - point_.coordinates[axis]) >> 1;
  return builder_.twice_each(
      builder_.load(operands_.address(term.access, term.dtype, point_.coordinates), lanes,
                    point_.mask ? tail_mask(left, lanes) : Reg()));
}

Reg Evaluator::compute(const Term& term) {
  switch (term.kind) {
    case Term::Kind::Constant:
      return builder_.constant({term.dtype, term.bits});
    case Term::Kind::Position: {
      const Reg first = operands_.position(term.access, point_.coordinates);
      if (lane_stride(term.access) == Stride::Zero) return first;
      return first + builder_.lane_index(DType::I64, point_.lanes) *
                         operands_[term.access].strides[point_.vector_axis];
    }
    case Term::Kind::Load: {
      if (term.operands.empty() && lane_stride(term.access) == Stride::Back)
        return load_backwards(term);
      if (lane_stride(term.access) == Stride::Half) return load_twice_each(term);
      const auto [address, lanes, mask] = locate(term, term.operands);
      return builder_.load(address, lanes, mask);
    }
    case Term::Kind::Arith: {
      Regs operands;
      for (const int operand : term.operands) operands.push_back(value(operand));
      if (term.arith == Arith::Cast) return convert(operands[0], term.dtype);
      if (term.arith == Arith::Rem && is_float(term.dtype))
        return float_remainder(operands[0], operands[1]);
      if (term.arith == Arith::Bitcast) return builder_.bitcast(operands[0], term.dtype);
      return is_elementary(term.arith) ? elementary(term.arith, operands)
                                       : builder_.arith(term.arith, operands);
    }
    default:
      fail("a reduction is used before its loop has ended");
  }
}

void Evaluator::store(const std::vector<int>& stores) {
  for (const int id : stores) {
    for (const int operand : form_.terms[id].operands) value(operand);
  }
  for (const int id : stores) {
    const Term& term = form_.terms[id];
    const auto [address, lanes, mask] = locate(term, part(term.operands, 1));
    Reg result = value(term.operands[0]);
    if (term.bits != 0)
      result = builder_.arith(term.arith, {builder_.reload(address, lanes, mask), result});
    builder_.store(address, builder_.splat(result, lanes), mask);
  }
}

}  // namespace wick::kernels
