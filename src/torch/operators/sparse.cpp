// Sparse tensors, whose indices and values are ordinary tensors on the device. So what is composed
// here of gathers and scatters fuses with its neighbours. All else runs on CPU's kernels.

#include <ATen/ExpandUtils.h>
#include <ATen/ops/_embedding_bag_sparse_backward.h>
#include <ATen/ops/_sparse_coo_tensor_unsafe.h>
#include <ATen/ops/cat.h>
#include <c10/util/accumulate.h>

#include <set>

#include "torch/api/registration.h"
#include "torch/operators/between_copies.h"
#include "torch/operators/composed.h"
#include "torch/operators/selections.h"
#include "torch/record/record.h"
#include "torch/tensor/dtypes.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using Key = c10::DispatchKey;

/// CPU's kernels for these touch no element themselves, and so serve any device.
const std::set<std::string_view> kStructural = {"_sparse_coo_tensor_with_dims",
                                                "_sparse_coo_tensor_with_dims_and_tensors",
                                                "empty.memory_format",
                                                "empty_like",
                                                "sparse_dim",
                                                "dense_dim",
                                                "_dimI",
                                                "_dimV",
                                                "_nnz",
                                                "is_coalesced",
                                                "_coalesced_",
                                                "_indices",
                                                "_values",
                                                "indices",
                                                "values",
                                                "crow_indices",
                                                "col_indices",
                                                "ccol_indices",
                                                "row_indices",
                                                "sparse_resize_",
                                                "sparse_resize_and_clear_",
                                                "resize_as_sparse_",
                                                "resize_",
                                                "copy_",
                                                "copy_sparse_to_sparse_",
                                                "clone",
                                                "zero_",
                                                "neg",
                                                "neg_",
                                                "div.Tensor",
                                                "div_.Tensor"};

template <Key key>
void run_as_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(key, *stack);
}

bool is_ours(const Tensor& x) { return x.is_privateuseone() && dtype_of(x.scalar_type()); }
bool is_dense(const Tensor& x) { return is_ours(x) && x.layout() == at::kStrided; }
bool has_coordinates(const Tensor& x) { return is_ours(x) && x.is_sparse() && x.sparse_dim() > 0; }
bool is_sparse_matrix(const Tensor& x) {
  return is_ours(x) && x.dim() == 2 &&
         (x.is_sparse() || x.layout() == at::kSparseCsr || x.layout() == at::kSparseCsc) &&
         x.dense_dim() == 0;
}

/// For each of `length` positions, the last of the `starts` that is not after it.
Tensor owners_of(const Tensor& starts, int64_t length) {
  const Tensor begun = starts.new_zeros({length + 1}, at::kLong);
  begun.index_add_(0, starts, begun.new_ones({1}).expand_as(starts));
  return begun.narrow(0, 0, length).cumsum(0).sub(1);
}

/// What a tensor with coordinates, or a compressed matrix, has stored.
struct Entries {
  explicit Entries(const Tensor& x) : values(x.is_sparse() ? x._values() : x.values()) {
    if (x.is_sparse()) {
      places = x._indices().unbind(0);
    } else if (x.layout() == at::kSparseCsr) {
      places = {owners_of(x.crow_indices(), x._nnz()), x.col_indices()};
    } else {
      places = {x.row_indices(), owners_of(x.ccol_indices(), x._nnz())};
    }
  }

  c10::List<std::optional<Tensor>> as_index() const {
    c10::List<std::optional<Tensor>> index;
    for (const Tensor& along_axis : places) index.push_back(along_axis);
    return index;
  }

  Tensor values;
  Tensors places;  // By axis.
};

Tensor like(const Tensor& model, const Tensor& indices, const Tensor& values, bool is_coalesced) {
  return at::_sparse_coo_tensor_unsafe(indices, values, model.sizes(),
                                       values.options().layout(at::kSparse), is_coalesced);
}

/// Of a sparse and a dense matrix in either order, or else nothing.
Tensor product(const Tensor& a, const Tensor& b) {
  const bool is_left = is_sparse_matrix(a) && is_dense(b);
  if (!(is_left || (is_dense(a) && is_sparse_matrix(b))) || a.dim() != 2 || b.dim() != 2 ||
      a.size(1) != b.size(0) || a.dtype() != b.dtype() ||
      (a.dtype() != at::kFloat && a.dtype() != at::kDouble))
    return {};
  const Entries sparse(is_left ? a : b);
  // Rows are gathered and scattered whole, so they must lie in one piece.
  const Tensor dense = (is_left ? b : a.t()).contiguous();
  const Tensor sums = dense.new_zeros({is_left ? a.size(0) : b.size(1), dense.size(1)});
  if (sparse.values.numel() > 0)
    sums.index_add_(0, sparse.places[!is_left],
                    dense.index_select(0, sparse.places[is_left]).mul(sparse.values.unsqueeze(1)));
  return is_left ? sums : sums.t().contiguous();
}

Tensors if_defined(const Tensor& x) { return x.defined() ? Tensors{x} : Tensors(); }

Tensors mm(Arguments arguments) {
  return if_defined(product(arguments[0].toTensor(), arguments[1].toTensor()));
}

Tensors mv(Arguments arguments) {
  const Tensor& vector = arguments[1].toTensor();
  if (!is_dense(vector) || vector.dim() != 1) return {};
  const Tensor column = product(arguments[0].toTensor(), vector.unsqueeze(1));
  return column.defined() ? Tensors{column.view(-1)} : Tensors();
}

Tensors addmm(Arguments arguments) {
  const Tensor& base = arguments[0].toTensor();
  const Tensor sums = product(arguments[1].toTensor(), arguments[2].toTensor());
  if (!sums.defined() || !is_dense(base) || base.dtype() != sums.dtype() ||
      !at::is_expandable_to(base.sizes(), sums.sizes()))
    return {};
  const at::Scalar beta = arguments[3].toScalar();
  sums.mul_(arguments[4].toScalar());
  return {beta.equal(0) ? sums : sums.add_(base, beta)};
}

void add_into(const Tensor& dense, const Tensor& sparse, const at::Scalar& alpha) {
  const Entries entries(sparse);
  if (count(entries.places) == 1) {
    dense.index_add_(0, entries.places[0], entries.values, alpha);
  } else {
    dense.index_put_(entries.as_index(), entries.values.mul(alpha), true);
  }
}

template <bool in_place>
Tensors add(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  const Tensor& other = arguments[1].toTensor();
  const at::Scalar alpha = arguments[2].toScalar();
  if (!(has_coordinates(other) || is_sparse_matrix(other)) || self.sizes() != other.sizes() ||
      self.dtype() != other.dtype() || !self.is_floating_point())
    return {};
  if (is_dense(self)) {
    const Tensor sum = in_place ? self : self.clone(at::MemoryFormat::Contiguous);
    add_into(sum, other, alpha);
    return {sum};
  }
  if (!has_coordinates(self) || !other.is_sparse() || self.sparse_dim() != other.sparse_dim())
    return {};
  Tensor sum = like(self, at::cat({self._indices(), other._indices()}, 1),
                    at::cat({self._values(), other._values().mul(alpha)}), false);
  // A momentum buffer would otherwise grow with every step.
  const int64_t places = c10::multiply_integers(self.sizes().slice(0, self.sparse_dim()));
  if ((self.is_coalesced() && other.is_coalesced()) || sum._nnz() > places) sum = sum.coalesce();
  return {in_place ? self.copy_(sum) : sum};
}

template <bool in_place>
Tensors scale(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  const Tensor& factor = arguments[1].toTensor();
  if (!has_coordinates(self) || !self.is_floating_point() || factor.layout() != at::kStrided ||
      factor.dim() != 0 || factor.is_complex())
    return {};
  const Tensor result = in_place ? self : self.clone();
  result._values().mul_(factor);
  return {result};
}

/// PyTorch's `mul_` by a number arrives so, with the number first.
Tensors scale_into(Arguments arguments) {
  if (!arguments[2].toTensor().is_same(arguments[1].toTensor())) return {};
  return scale<true>({arguments[1], arguments[0]});
}

Tensors to_dense(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  if (!(has_coordinates(self) || is_sparse_matrix(self)) || !self.is_floating_point() ||
      !arguments[1].isNone())
    return {};
  const Tensor dense = (self.is_sparse() ? self._values() : self.values()).new_zeros(self.sizes());
  add_into(dense, self, 1);
  return {dense};
}

Tensors coalesce(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  if (!has_coordinates(self) || self._nnz() == 0) return {};
  const Entries entries(self);
  Tensor keys = entries.places[0];
  for (int axis = 1; axis < count(entries.places); ++axis)
    keys = entries.places[axis].add(keys, self.size(axis));
  const auto [sorted, order] = keys.sort(true, 0, false);
  const Runs runs(sorted);
  Words shape = entries.values.sizes().vec();
  shape[0] = runs.starts.numel();
  const Tensor sums = entries.values.new_zeros(shape).index_add_(
      0, runs.owners(), entries.values.index_select(0, order));
  return {
      like(self, self._indices().index_select(1, order.index_select(0, runs.starts)), sums, true)};
}

Tensors sparse_mask(Arguments arguments) {
  const Tensor& self = arguments[0].toTensor();
  const Tensor& mask = arguments[1].toTensor();
  if (!is_dense(self) || !has_coordinates(mask) || self.sizes() != mask.sizes()) return {};
  return {like(mask, mask._indices().clone(), self.index(Entries(mask).as_index()).contiguous(),
               mask.is_coalesced())};
}

void record_dense_bag_gradient(const c10::OperatorHandle&, torch::jit::Stack* stack) {
  static const DeviceOperator& op = device_operator("aten::_embedding_bag_backward");
  record_or_run(op, *stack);
}

Tensors sparse_bag_gradient(Arguments arguments) {
  if (!arguments[9].toBool()) return {};
  const auto tensor = [&](int position) { return arguments[position].toTensor(); };
  // The forward pass may have left them out.
  const Tensor owners = tensor(3).numel() > 0
                            ? tensor(3)
                            : owners_of(tensor(2), tensor(1).numel()).to(tensor(1).scalar_type());
  return {at::_embedding_bag_sparse_backward(
      tensor(0), tensor(1), tensor(2), owners, tensor(4), arguments[6].toInt(),
      arguments[7].toBool(), arguments[8].toInt(), arguments[10].toOptional<Tensor>(),
      arguments[11].toInt())};
}

template <Tensors (*compose)(Arguments)>
constexpr BoxedFunction* kOrOnCpu = run_composed<compose, run_between_copies>;

const std::map<std::string_view, BoxedFunction*> kComposed = {
    {"mm", kOrOnCpu<mm>},
    {"mv", kOrOnCpu<mv>},
    {"addmm", kOrOnCpu<addmm>},
    {"add.Tensor", kOrOnCpu<add<false>>},
    {"add_.Tensor", kOrOnCpu<add<true>>},
    {"mul.Tensor", kOrOnCpu<scale<false>>},
    {"mul_.Tensor", kOrOnCpu<scale<true>>},
    {"mul.out", kOrOnCpu<scale_into>},
    {"_to_dense", kOrOnCpu<to_dense>},
    {"_coalesce", kOrOnCpu<coalesce>},
    {"sparse_mask", kOrOnCpu<sparse_mask>}};

class Kernel final : public c10::OperatorKernel {
 public:
  explicit Kernel(BoxedFunction* function) : function_(function) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet, torch::jit::Stack* stack) {
    function_(op, stack);
  }

 private:
  BoxedFunction* function_;
};

/// A fallback would not do, as a composite kernel for dense tensors outranks it.
template <Key on_cpu>
void follow_cpu(torch::Library& library) {
  constexpr std::string_view kPrefix = "aten::";
  for (const c10::OperatorName& op :
       c10::Dispatcher::singleton().getRegistrationsForDispatchKey(on_cpu)) {
    if (!op.name.starts_with(kPrefix)) continue;
    const std::string name = c10::toString(op).substr(kPrefix.size());
    BoxedFunction* const function = kComposed.contains(name)     ? kComposed.at(name)
                                    : kStructural.contains(name) ? run_as_on_cpu<on_cpu>
                                                                 : run_between_copies;
    library.impl(name.c_str(),
                 torch::CppFunction::makeFromBoxedFunctor(std::make_unique<Kernel>(function)));
  }
}

}  // namespace

void register_sparse_operators(torch::Library& aten, torch::Library& coordinates,
                               torch::Library& compressed) {
  aten.impl("_embedding_bag_backward", composed<sparse_bag_gradient, record_dense_bag_gradient>());
  follow_cpu<Key::SparseCPU>(coordinates);
  follow_cpu<Key::SparseCsrCPU>(compressed);
}

}  // namespace wick::bridge
