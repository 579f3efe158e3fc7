#include "cpu/kernels/epilogue.h"

#include <algorithm>
#include <bit>
#include <map>

#include "cpu/model/tiles.h"

namespace wick::kernels {

using loops::Reg;
using loops::Regs;

EpilogueShape epilogue_for(const Terms& terms, Extent columns, int64_t span, int lanes) {
  // Requantizing is one long chain, and is a large part of so quick a product.
  const int wanted = terms[0].dtype == DType::I32 ? 4
                     : is_light(terms)            ? 2
                                                  : interleaved_vectors(terms);
  const auto vectors =
      static_cast<uint64_t>(std::max<int64_t>(std::min(columns.hint(), span) / lanes, 1));
  return {lanes, std::min(wanted, static_cast<int>(std::bit_floor(vectors))),
          !is_multiple(columns, lanes)};
}

void Epilogue::prefetch(const Regs& outer, Reg first, Reg end) const {
  std::map<int, DType> streams;
  for (const Term& term : form_.terms) {
    const bool is_direct =
        term.kind == Term::Kind::Store || (term.kind == Term::Kind::Load && term.operands.empty());
    if (!is_direct) continue;
    const std::vector<Stride>& strides = form_.strides[term.access];
    if (strides.back() == Stride::One && strides.end()[-2] != Stride::Zero)
      streams.emplace(term.access, term.dtype);
  }
  int widest = 1;
  for (const auto& [access, dtype] : streams) widest = std::max(widest, size_of(dtype));
  builder_.loop(first, end, kLineBytes / widest, [&](Reg column) {
    for (const auto& [access, dtype] : streams)
      builder_.prefetch(operands_.address(access, dtype, joined(outer, {column})), 2);
  });
}

void Epilogue::finish(const Regs& outer, Reg first, Reg end, Reg sums) const {
  const auto sweep = [&](Reg from, Reg to, int lanes, bool is_masked) {
    builder_.loop(from, to, lanes, [&](Reg column) {
      const Point point{joined(outer, {column}), form_.rank - 1, lanes,
                        is_masked ? tail_mask(to - column, lanes) : Reg()};
      const Reg sum = builder_.reload(builder_.advance(sums, column - first), lanes);
      Evaluator(builder_, form_, operands_, point, {builder_.cast(sum, form_.terms[0].dtype)})
          .store(form_.stores());
    });
  };
  const int step = shape_.lanes * shape_.unroll;
  if (shape_.unroll == 1 && !shape_.is_masked) return sweep(first, end, step, false);
  const Reg stop = end - ((end - first) & (step - 1));
  sweep(first, stop, step, false);
  sweep(stop, end, shape_.lanes, shape_.is_masked);
}

}  // namespace wick::kernels
