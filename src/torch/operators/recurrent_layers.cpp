// `nn.RNN`, `nn.GRU` and `nn.LSTM`: layers and directions around the loops of recurrence.h.

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/stack.h>
#include <c10/util/accumulate.h>
#include <torch/library.h>

#include "torch/api/registration.h"
#include "torch/operators/between_copies.h"
#include "torch/operators/recurrence.h"
#include "torch/operators/shortcuts.h"
#include "torch/tensor/storages.h"

namespace wick::bridge {
namespace {

using at::Tensor;
using cells::Cell;
using Tensors = std::vector<Tensor>;

/// Lays packed sequences side by side, each from its first step or from its last. What a loop
/// computes past a sequence's end is never read.
struct Unpacking {
  Unpacking(c10::IntArrayRef batch_sizes, int64_t total, bool from_last) {
    const int64_t batch = batch_sizes[0];
    Words lengths(batch);
    for (const int64_t size : batch_sizes)
      std::for_each_n(lengths.begin(), size, [](int64_t& length) { ++length; });
    Words sources(batch_sizes.size() * batch, total);
    Words places;
    for (int64_t time = 0; time < count(batch_sizes); ++time) {
      for (int64_t sequence = 0; sequence < batch_sizes[time]; ++sequence) {
        const int64_t place = (from_last ? lengths[sequence] - 1 - time : time) * batch + sequence;
        sources[place] = count(places);
        places.push_back(place + batch);
      }
    }
    for (int64_t sequence = 0; sequence < batch; ++sequence)
      lengths[sequence] = lengths[sequence] * batch + sequence;
    rows = on_device(sources);
    outputs = on_device(places);
    ends = on_device(lengths);
  }

  static Tensor on_device(const Words& numbers) {
    const Tensor host = at::empty({count(numbers)}, at::kLong);
    std::ranges::copy(numbers, host.mutable_data_ptr<int64_t>());
    return host.to(the_device());
  }

  /// For each step of each sequence its packed row, or the one past the last.
  Tensor rows;
  /// Among a loop's states: the one after each packed row, and each sequence's last.
  Tensor outputs, ends;
};

/// The arguments of either overload.
class Network {
 public:
  Network(Cell cell, Arguments arguments)
      : cell_(cell), is_packed_(!arguments[3].isBool()), input_(arguments[0].toTensor()) {
    const c10::IValue* next = &arguments[1];
    if (is_packed_) batch_sizes_ = (next++)->toTensor();
    states_ = next->isTensor() ? Tensors{next->toTensor()} : next->toTensorVector();
    parameters_ = next[1].toTensorVector();
    has_biases_ = next[2].toBool();
    layers_ = next[3].toInt();
    dropout_ = next[4].toDouble();
    trains_ = next[5].toBool();
    directions_ = next[6].toBool() ? 2 : 1;
    is_batch_first_ = !is_packed_ && next[7].toBool();
  }

  /// Anything else gets CPU's kernels, and so their answer or their error.
  bool can_be_generated() const {
    const auto is_plain = [&](const Tensor& x) {
      return is_plain_device_tensor(x) && x.dtype() == input_.dtype() && x.numel() > 0 &&
             !x._fw_grad(0).defined();
    };
    return may_take_shortcuts() &&
           (input_.dtype() == at::kFloat || input_.dtype() == at::kDouble) &&
           std::ranges::all_of(joined(joined({input_}, states_), parameters_), is_plain) &&
           input_.dim() == (is_packed_ ? 2 : 3) && (!is_packed_ || has_sound_batch_sizes()) &&
           count(states_) == cells::states_of(cell_) && has_sound_shapes();
  }

  /// The output, and then the last states.
  Tensors run() {
    for (int direction = 0; is_packed_ && direction < directions_; ++direction)
      unpackings_.emplace_back(batch_sizes(), input_.size(0), direction == 1);
    std::vector<Tensors> last_states(states_.size());
    Tensor x = is_batch_first_ ? input_.transpose(0, 1).contiguous() : input_;
    for (int64_t layer = 0; layer < layers_; ++layer) {
      if (layer > 0) x = at::dropout(x, dropout_, trains_);
      // With both products first, the two loops can run side by side.
      Tensors each;
      for (int direction = 0; direction < directions_; ++direction)
        each.push_back(input_product(x, layer * directions_ + direction));
      for (int direction = 0; direction < directions_; ++direction)
        each[direction] = recur(each[direction], layer * directions_ + direction, last_states);
      x = at::cat(each, -1);
    }
    Tensors results = {is_batch_first_ ? x.transpose(0, 1) : x};
    for (const Tensors& states : last_states) results.push_back(at::stack(states));
    return results;
  }

 private:
  bool projects() const { return states_[0].size(2) != states_.back().size(2); }
  int64_t parameters_each() const { return 2 + 2 * has_biases_ + projects(); }
  /// A unit is one direction of one layer.
  Tensors parameters_of(int64_t unit) const {
    return part(parameters_, unit * parameters_each(), (unit + 1) * parameters_each());
  }
  c10::IntArrayRef batch_sizes() const {
    return {batch_sizes_.const_data_ptr<int64_t>(), static_cast<size_t>(batch_sizes_.numel())};
  }

  bool has_sound_batch_sizes() const {
    return batch_sizes_.is_cpu() && batch_sizes_.dim() == 1 && batch_sizes_.dtype() == at::kLong &&
           batch_sizes_.is_contiguous() && batch_sizes_.numel() > 0 && batch_sizes().back() > 0 &&
           batch_sizes()[0] <= input_.size(0) &&
           std::ranges::is_sorted(batch_sizes(), std::greater<>()) &&
           c10::sum_integers(batch_sizes()) == input_.size(0);
  }

  bool has_sound_shapes() const {
    const int64_t batch = is_packed_ ? batch_sizes()[0] : input_.size(is_batch_first_ ? 0 : 1);
    const int64_t units = states_[0].dim() == 3 ? states_[0].size(0) : 0;
    const auto is_state = [&](const Tensor& x) {
      return x.dim() == 3 && x.size(0) == units && x.size(1) == batch;
    };
    if (!std::ranges::all_of(states_, is_state) || units % directions_ != 0 ||
        units / directions_ != layers_ || count(parameters_) != units * parameters_each())
      return false;
    const int64_t outputs = states_[0].size(2);
    const int64_t width = states_.back().size(2);
    const int64_t gates = cells::gates_of(cell_) * width;
    for (int64_t unit = 0; unit < units; ++unit) {
      std::vector<Words> shapes = {
          {gates, unit < directions_ ? input_.size(-1) : directions_ * outputs}, {gates, outputs}};
      if (has_biases_) shapes.resize(4, {gates});
      if (projects()) shapes.push_back({outputs, width});
      if (!std::ranges::equal(parameters_of(unit), shapes, {},
                              [](const Tensor& x) { return x.sizes().vec(); }))
        return false;
    }
    return true;
  }

  /// For all the steps at once.
  Tensor input_product(const Tensor& x, int64_t unit) const {
    const Tensors own = parameters_of(unit);
    Tensor product = at::linear(x, own[0], has_biases_ ? own[2] : Tensor());
    if (!is_packed_) return product;
    // Past a sequence's end, a state with no bound might overflow, and spoil the gradients.
    const Tensor padded =
        at::constant_pad_nd(product, {0, 0, 0, 1}, cell_ == Cell::Relu ? -INFINITY : 0);
    return padded.index_select(0, unpackings_[unit % directions_].rows)
        .view({batch_sizes_.numel(), -1, product.size(1)});
  }

  /// Gives the unit's output, and adds its last states.
  Tensor recur(const Tensor& from_input, int64_t unit, std::vector<Tensors>& last_states) const {
    const Tensors own = parameters_of(unit);
    const Recurrence loop{cell_, !is_packed_ && unit % directions_ == 1};
    Tensors first;
    for (const Tensor& state : states_) first.push_back(state[unit]);
    Tensor weight = own[1];
    if (projects()) {
      // The loop carries what is yet to be projected. The first state has no such form.
      loop.reversed().at_end(from_input).add_(at::linear(first[0], weight));
      first[0] = first[1].new_zeros(first[1].sizes());
      weight = weight.mm(own.back());
    }
    Tensors all = loop.run(from_input, weight,
                           has_biases_ ? own[3] : weight.new_zeros({weight.size(0)}), first);
    const auto project = [&](const Tensor& x) {
      return projects() ? at::linear(x, own.back()) : x;
    };
    const Unpacking* packed = is_packed_ ? &unpackings_[unit % directions_] : nullptr;
    for (int i = 0; i < count(all); ++i) {
      const Tensor last =
          is_packed_ ? all[i].flatten(0, 1).index_select(0, packed->ends) : loop.at_end(all[i]);
      last_states[i].push_back(i == 0 ? project(last) : last);
    }
    return project(is_packed_ ? all[0].flatten(0, 1).index_select(0, packed->outputs)
                              : loop.after_each_step(all[0]));
  }

  Cell cell_;
  bool is_packed_;
  Tensor input_, batch_sizes_;
  Tensors states_, parameters_;
  bool has_biases_ = false;
  int64_t layers_ = 0;
  double dropout_ = 0;
  bool trains_ = false;
  int directions_ = 1;
  bool is_batch_first_ = false;
  std::vector<Unpacking> unpackings_;  // By direction.
};

template <Cell cell>
void run_network(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const size_t arguments = op.schema().arguments().size();
  Network network(cell, torch::jit::last(*stack, arguments));
  if (!network.can_be_generated()) return run_between_copies(op, stack);
  const Tensors results = network.run();
  torch::jit::drop(*stack, arguments);
  stack->insert(stack->end(), results.begin(), results.end());
}

template <Cell cell>
void register_network(torch::Library& aten, const std::string& name) {
  for (const char* overload : {".input", ".data"})
    aten.impl((name + overload).c_str(),
              torch::CppFunction::makeFromBoxedFunction<run_network<cell>>());
}

}  // namespace

void register_recurrent_layers(torch::Library& aten) {
  register_network<Cell::Tanh>(aten, "rnn_tanh");
  register_network<Cell::Relu>(aten, "rnn_relu");
  register_network<Cell::Gru>(aten, "gru");
  register_network<Cell::Lstm>(aten, "lstm");
  register_recurrent_cells(aten);
}

}  // namespace wick::bridge
