// Each stored value becomes a nest, with its inline operands folded in through their views. The
// nest then joins the latest step that it depends on if it can. All else that it needs is earlier,
// so no cycle can arise and one sweep suffices.

#include <algorithm>
#include <map>
#include <set>

#include "cpu/schedule/inlining.h"
#include "cpu/schedule/schedule.h"
#include "ir/dots.h"
#include "ir/loop.h"
#include "support/error.h"

namespace wick {
namespace {

using Kind = Term::Kind;

// They bound searches ahead, which keeps the sweep linear.
constexpr int kNearbyNodes = 24;
constexpr int kNodesOfEpilogue = 96;
// A value may be a piece of dozens of concatenations, as in a DenseNet. Storing it to all at once
// would slow its producer, and make a different kernel of each.
constexpr int kMostStoresForCopies = 3;
// Saving a run of adjacent elements takes as long as copying this many more, there and back.
constexpr int64_t kElementsPerSavedRun = 8;

int64_t stores_in(const Nest& nest) {
  return std::count_if(nest.terms.begin(), nest.terms.end(),
                       [](const Term& term) { return term.kind == Kind::Store; });
}

Terms terms_of_body(const Graph& graph, const Node& loop) {
  Terms terms;
  std::map<int, int> term_of;  // By node.
  for (const int id : body_of(graph, loop)) {
    const Node& node = graph.nodes[id];
    Term term{.kind = Kind::Arith, .dtype = node.dtype, .arith = node.arith};
    for (const int operand : node.operands) term.operands.push_back(term_of.at(operand));
    if (node.op == Op::Constant) term = {.dtype = node.dtype, .bits = node.immediate};
    if (node.op == Op::Argument)
      term = {.kind = Kind::Load, .dtype = node.dtype, .access = static_cast<int>(node.immediate)};
    term_of[id] = count(terms);
    terms.push_back(std::move(term));
  }
  for (int number = 0; const int result : part(loop.operands, LoopParts(loop).tensors()))
    terms.push_back({.kind = Kind::Store,
                     .dtype = loop.dtype,
                     .operands = {term_of.at(result)},
                     .access = number++});
  return terms;
}

class Fuser {
 public:
  explicit Fuser(const Graph& graph)
      : graph_(graph),
        placements_(place_nodes(graph)),
        buffer_of_(graph.nodes.size(), -1),
        overwrites_(graph.nodes.size()) {}

  Schedule run() && {
    std::vector<bool> is_output(graph_.nodes.size());
    for (const Output& output : graph_.outputs) {
      is_output[output.node] = true;
      if (output.existing) overwritten_.insert(output.storage);
      if (output.existing) overwrites_[output.node] = overwrites_[reshaped(output.node)] = true;
    }
    for (int id = 0; id < count(graph_.nodes); ++id) {
      if (node(id).is_effect()) last_effect_ = id;
    }
    // An optimizer updates one moment of every parameter before the next. Delaying such updates
    // until their first use brings each parameter's together. Delays do not chain, which bounds
    // the recursion.
    std::vector<bool> awaits(graph_.nodes.size());
    for (int id = 0; id < count(graph_.nodes); ++id) {
      const auto& operands = node(id).operands;
      const bool reads_delayed = std::any_of(operands.begin(), operands.end(), [&](int operand) {
        return awaits[operand] && buffer_of_[operand] < 0;
      });
      const bool is_due = placements_[id] == Placement::Stored || is_output[id];
      awaits[id] = reads_delayed;
      if (is_due && overwrites_[id] && node(id).op == Op::Arith && !reads_delayed) {
        awaits[id] = true;
      } else if (is_due) {
        if (const int reader = reader_to_hasten(id); reader >= 0) in_memory(reader);
        for (const int factor : factors_to_hasten(id)) in_memory(factor);
        in_memory(id);
      }
    }
    for (const Output& output : graph_.outputs) in_memory(output.node);
    write_outputs();
    return std::move(schedule_);
  }

 private:
  const Node& node(int id) const { return graph_.nodes[id]; }

  /// The node under any views and copies that leave the elements in order.
  int reshaped(int id) const {
    while (buffer_of_[id] < 0 && (node(id).op == Op::Copy || node(id).op == Op::View)) {
      const int source = node(id).operands[0];
      if (node(id).op == Op::View && (!node(id).view().is_contiguous() ||
                                      !coincide(numel(node(id).shape), numel(node(source).shape))))
        break;
      id = source;
    }
    return id;
  }

  /// The node under any views and copies.
  int source_of(int id) const {
    while (node(id).op == Op::View || node(id).op == Op::Copy) id = node(id).operands[0];
    return id;
  }

  /// A layer's backward is two products of one gradient. If the one that reads the weight comes
  /// first, the optimizer can update the weight in place in the other's epilogue. Gives that one if
  /// it follows `id`, and otherwise -1.
  int reader_to_hasten(int id) const {
    if (node(id).op != Op::Contract) return -1;
    for (int next = id + 1; next < std::min(id + kNearbyNodes, count(graph_.nodes)); ++next) {
      if (node(next).op != Op::Contract || placements_[next] != Placement::Stored) continue;
      const Node& weight = node(source_of(node(next).operands[1]));
      const bool is_worth_it = weight.op == Op::Input && overwritten_.contains(weight.immediate) &&
                               source_of(node(next).operands[0]) < id;
      return is_worth_it ? next : -1;
    }
    return -1;
  }

  /// The scales and offsets that follow a product of integers. If they came after it, the work that
  /// needs them could not be its epilogue.
  std::vector<int> factors_to_hasten(int id) const {
    const Node& product = node(id);
    std::vector<int> factors;
    if (!is_contraction(product.op) || !is_dotted(node(product.operands[0]).dtype)) return factors;
    std::set<int> waiting = {id};
    for (int next = id + 1; next < std::min(id + kNodesOfEpilogue, count(graph_.nodes)); ++next) {
      const Node& value = node(next);
      const auto waits = [&](int operand) { return waiting.contains(operand); };
      if (std::ranges::any_of(value.operands, waits) || overwrites_[next] ||
          !(traits_of(value.op).has(OpTraits::kElementwise) || value.op == Op::Keep ||
            placements_[next] == Placement::Dead)) {
        waiting.insert(next);
      } else if (placements_[next] == Placement::Stored &&
                 numel(value.shape).hint() < numel(product.shape).hint()) {
        factors.push_back(next);
      }
    }
    return factors;
  }

  // Buffers.

  int add_buffer(const Buffer& buffer) {
    schedule_.buffers.push_back(buffer);
    last_writer_.push_back(-1);
    last_reader_.push_back(-1);
    return count(schedule_.buffers) - 1;
  }

  int temporary(const Node& value) {
    return add_buffer({Buffer::Kind::Computed, value.dtype, numel(value.shape)});
  }

  int existing(int storage, const Node& contents) {
    const auto [found, is_new] = existing_.try_emplace(storage);
    if (is_new)
      found->second =
          add_buffer({Buffer::Kind::Existing, contents.dtype, numel(contents.shape), storage});
    return found->second;
  }

  int parameters() {
    if (parameters_ < 0) parameters_ = add_buffer({Buffer::Kind::Parameters});
    return parameters_;
  }

  /// The buffer that holds exactly this value in row-major order, computed now if need be.
  int in_memory(int id) {
    if (buffer_of_[id] < 0) {
      const int source = reshaped(id);
      buffer_of_[id] = source == id ? compute(id) : in_memory(source);
    }
    return buffer_of_[id];
  }

  /// A buffer with this value that the caller may change.
  int own_copy(int id) {
    const int buffer = temporary(node(id));
    if (is_inline(reshaped(id))) {
      write(id, buffer, View::contiguous(node(id).shape));
    } else {
      transfer(in_memory(id), buffer);
      if (is_storage_in_place(in_memory(id))) amended_.insert(buffer);
    }
    return buffer;
  }

  /// Whether the buffer is an existing storage, or could be changed into this value where it lies.
  bool is_storage_in_place(int buffer) const {
    return schedule_.buffers[buffer].kind == Buffer::Kind::Existing || amended_.contains(buffer);
  }

  /// Where a value lies, seen through `map`. Views are not copied unless they must be.
  Access locate(int id, View map) {
    while (buffer_of_[id] < 0 && node(id).op == Op::View) {
      std::optional<View> composed = compose(map, node(id).view());
      if (!composed) break;
      map = std::move(*composed);
      id = node(id).operands[0];
    }
    return {in_memory(id), std::move(map)};
  }

  Access locate(int id) { return locate(id, View::contiguous(node(id).shape)); }

  /// Moves the trailing axes of the view, which indices select in, out of the domain.
  static Access indexed(int buffer, const View& view, int rank) {
    return {buffer,
            {part(view.shape, 0, rank), part(view.strides, 0, rank), view.offset},
            part(view.strides, rank),
            part(view.shape, rank)};
  }

  // Formulas. `map` leads from the nest's domain to the node's elements.

  bool is_inline(int id) const {
    return placements_[id] == Placement::Inline && buffer_of_[id] < 0;
  }

  View operand_map(int operand, const View& map) const {
    return node(operand).shape.empty() ? View::constant(map.shape) : map;
  }

  Access gathered(const Node& gather) {
    const Access source = locate(gather.operands[0]);
    return indexed(source.buffer, source.view, count(gather.shape));
  }

  /// Whether every view inside the node's formula can be taken through `map`.
  bool composes(int id, const View& map) {
    if (!is_inline(id)) return true;
    const Node& value = node(id);
    if (value.op == Op::View) {
      const std::optional<View> composed = compose(map, value.view());
      return composed && composes(value.operands[0], *composed);
    }
    const bool gathers = value.op == Op::Gather;
    if (gathers && !compose(map, gathered(value).view)) return false;
    return std::all_of(value.operands.begin() + gathers, value.operands.end(),
                       [&](int operand) { return composes(operand, operand_map(operand, map)); });
  }

  int use(Nest& nest, int id, const View& map) {
    if (is_inline(id)) return expand(nest, id, map);
    return nest.add({.kind = Kind::Load,
                     .dtype = node(id).dtype,
                     .access = nest.add(Access{in_memory(id), map})});
  }

  int expand(Nest& nest, int id, const View& map) {
    const Node& value = node(id);
    Term term{.kind = Kind::Load, .dtype = value.dtype};
    switch (value.op) {
      case Op::Copy:
        return use(nest, value.operands[0], map);
      case Op::View: {
        // Either `map` is the identity or `composes` has vouched for it.
        const View composed = compose(map, value.view()).value();
        if (!composes(value.operands[0], composed)) in_memory(value.operands[0]);
        return use(nest, value.operands[0], composed);
      }
      case Op::Constant:
        return nest.add({.kind = Kind::Constant, .dtype = value.dtype, .bits = value.immediate});
      case Op::Iota:
        return nest.add(
            {.kind = Kind::Position, .dtype = value.dtype, .access = nest.add(Access{-1, map})});
      case Op::Parameter:
        term.access =
            nest.add(Access{parameters(), {map.shape, Shape(map.rank()), value.immediate}});
        return nest.add(term);
      case Op::Gather: {
        for (const int index : part(value.operands, 1))
          term.operands.push_back(use(nest, index, map));
        Access access = gathered(value);
        access.view = compose(map, access.view).value();
        term.access = nest.add(access);
        break;
      }
      default:
        term = {.kind = Kind::Arith, .dtype = value.dtype, .arith = value.arith};
        for (const int operand : value.operands)
          term.operands.push_back(use(nest, operand, operand_map(operand, map)));
    }
    nest.add_origin(value.origin);
    return nest.add(term);
  }

  int use(Nest& nest, int id) {
    return use(nest, id, operand_map(id, View::contiguous(nest.domain)));
  }

  // Steps.

  static void store(Nest& nest, int value, int buffer, const View& view) {
    nest.add({.kind = Kind::Store,
              .dtype = nest.terms[value].dtype,
              .operands = {value},
              .access = nest.add(Access{buffer, view})});
  }

  void note_uses(const Step& step, int position) {
    for (const Use& use : uses_of(step)) {
      int& last = (use.writes ? last_writer_ : last_reader_)[use.buffer];
      last = std::max(last, position);
    }
  }

  void append(Step step) {
    note_uses(step, count(schedule_.steps));
    if (may_fail(step)) last_fallible_ = count(schedule_.steps);
    schedule_.steps.push_back(std::move(step));
  }

  /// Adds the nest to the schedule, in a step later than `after`.
  void place(Nest nest, int after = -1) {
    if (numel(nest.domain) == 0) return;
    int latest = -1;
    int sibling = -1;  // The last step that reads one of its operands of full size.
    for (const Use& use : uses_of(nest)) {
      if (use.writes) continue;
      latest = std::max(latest, last_writer_[use.buffer]);
      const Buffer& source = schedule_.buffers[use.buffer];
      if (source.kind == Buffer::Kind::Computed &&
          source.elements.hint() >= numel(nest.domain).hint())
        sibling = std::max(sibling, last_reader_[use.buffer]);
    }
    const auto join = [&](int position, bool is_producer) {
      auto* host = position > after ? std::get_if<Nest>(&schedule_.steps[position]) : nullptr;
      // A neighbour that produces nothing for this nest is only worth joining if it is alike.
      if (host == nullptr || (!is_producer && (host->contraction ||
                                               host->has_serial_axes() != nest.has_serial_axes())))
        return false;
      if (nest.is_copy() && stores_in(*host) >= kMostStoresForCopies) return false;
      std::optional<Nest> merged = merge(*host, nest);
      if (!merged) return false;
      *host = std::move(*merged);
      note_uses(schedule_.steps[position], position);
      return true;
    };
    const int last = count(schedule_.steps) - 1;
    if (join(latest, true) || (sibling > latest && join(sibling, false))) return;
    if (last == latest || last == sibling || !join(last, false)) append(std::move(nest));
  }

  /// Computes a value into the positions `target` of a buffer. A scalar fills them.
  void write(int id, int buffer, const View& target) {
    if (placements_[id] == Placement::Spread && buffer_of_[id] < 0)
      return write_pieces(node(id), buffer, target);
    Nest nest(target.shape);
    store(nest, use(nest, id), buffer, target);
    place(std::move(nest));
  }

  void transfer(int from, int to) {
    const Buffer& source = schedule_.buffers[from];
    Nest nest({source.elements});
    const View whole = View::contiguous(nest.domain);
    store(nest,
          nest.add(
              {.kind = Kind::Load, .dtype = source.dtype, .access = nest.add(Access{from, whole})}),
          to, whole);
    nest.is_transfer = true;
    append(std::move(nest));
  }

  int compute(int id) {
    const Node& value = node(id);
    switch (value.op) {
      case Op::Input:
        return existing(static_cast<int>(value.immediate), value);
      case Op::Keep:
        schedule_.recipes.push_back(
            make_schedule(extract_recipe(graph_, id, Schedule::kKeptStorage)));
        schedule_.recipes.back().is_recipe = true;
        return add_buffer({Buffer::Kind::Kept, value.dtype, numel(value.shape), -1,
                           count(schedule_.recipes) - 1});
      case Op::Pad:
        return compute_pad(value);
      case Op::Concat: {
        const int buffer = temporary(value);
        write_pieces(value, buffer, View::contiguous(value.shape));
        return buffer;
      }
      case Op::Update:
        return compute_update(id);
      case Op::Sort:
      case Op::Loop:
      case Op::WinogradGradient:
      case Op::Attention:
      case Op::AttentionGradient:
        return compute_routine(value);
      case Op::Library:
        return call_library(id);
      case Op::Result:
        return library_result(value);
      case Op::Check: {
        const int flag = in_memory(value.operands[0]);
        append(Check{flag});
        return flag;
      }
      default:
        break;
    }
    const bool folds = value.op == Op::Reduce || value.op == Op::Scan;
    Nest nest(folds ? node(value.operands[0]).shape : value.shape);
    const View whole = View::contiguous(nest.domain);
    const int result = is_contraction(value.op) ? product(nest, value)
                       : folds                  ? fold(nest, value)
                                                : expand(nest, id, whole);
    const int buffer = temporary(value);
    store(nest, result, buffer, value.op == Op::Reduce ? nest.parallel_view() : whole);
    // Ahead of a step that may fail, a storage could not be overwritten in place.
    place(std::move(nest), overwrites_[id] ? last_fallible_ : -1);
    return buffer;
  }

  int fold(Nest& nest, const Node& value) {
    const bool scans = value.op == Op::Scan;
    for (const int64_t axis : value.axes(scans ? "axis" : "axes")) nest.serial[axis] = true;
    const int operand = use(nest, value.operands[0]);
    nest.add_origin(value.origin);
    return nest.add({.kind = scans ? Kind::Scan : Kind::Reduce,
                     .dtype = value.dtype,
                     .operands = {operand},
                     .arith = value.arith});
  }

  int product(Nest& nest, const Node& value) {
    std::vector<Access> operands;
    for (const int operand : value.operands) operands.push_back(locate(operand));
    set_contraction(nest, value, std::move(operands), node(value.operands[0]).dtype,
                    node(value.operands[1]).dtype);
    note_original(source_of(value.operands[1]), *nest.contraction);
    nest.add_origin(value.origin);
    return nest.add({.kind = Kind::Product, .dtype = value.dtype});
  }

  void note_original(int panels, const Contraction& reader) {
    if (node(panels).op != Op::Keep || count(node(panels).operands) < 2) return;
    const Node& matrix = node(node(panels).operands[1]);
    const Node& input = matrix.op == Op::View ? node(matrix.operands[0]) : matrix;
    if (input.op != Op::Input) return;
    schedule_.recipes[schedule_.buffers[in_memory(panels)].recipe].original = PackedMatrix{
        static_cast<int>(input.immediate), matrix.dtype,
        matrix.op == Op::View ? matrix.view() : View::contiguous(matrix.shape), reader};
  }

  static View narrowed(View view, int64_t axis, Extent start, Extent length) {
    view.offset += start * view.strides[axis];
    view.shape[axis] = length;
    return view;
  }

  // The pieces of a pad or a concatenation are written where they belong, often by their producers.
  int compute_pad(const Node& pad) {
    const int buffer = temporary(pad);
    std::vector<View> borders;
    View interior = View::contiguous(pad.shape);
    for (int axis = 0; axis < interior.rank(); ++axis) {
      const Extent start = pad.attribute("before")[axis];
      const Extent length = node(pad.operands[0]).shape[axis];
      borders.push_back(narrowed(interior, axis, 0, start));
      borders.push_back(narrowed(interior, axis, start + length, pad.shape[axis] - start - length));
      interior = narrowed(interior, axis, start, length);
    }
    write(pad.operands[0], buffer, interior);
    for (const View& border : borders) write(pad.operands[1], buffer, border);
    return buffer;
  }

  void write_pieces(const Node& concat, int buffer, const View& target) {
    const int64_t axis = concat.axes("axis")[0];
    Extent start = 0;
    for (const int piece : concat.operands) {
      const Extent length = node(piece).shape[axis];
      write(piece, buffer, narrowed(target, axis, start, length));
      start += length;
    }
  }

  int compute_update(int id) {
    const Node& update = node(id);
    Nest nest(node(update.operands[1]).shape);
    Term term{.kind = Kind::Store,
              .dtype = update.dtype,
              .arith = update.arith,
              .bits = update.immediate};
    for (const int operand : part(update.operands, 1)) term.operands.push_back(use(nest, operand));
    const int buffer = own_copy(update.operands[0]);
    const Access target = indexed(buffer, update.view(), count(nest.domain));
    for (int axis = 0; axis < count(nest.domain); ++axis) {
      nest.serial[axis] = nest.domain[axis] != 1 && target.view.strides[axis] == 0;
    }
    term.access = nest.add(target);
    nest.add(term);
    nest.add_origin(update.origin);
    if (id < last_effect_ && amended_.contains(buffer) && is_worth_saving(target, update)) {
      Save save{target};
      for (const int index : part(update.operands, 2)) save.indices.push_back(locate(index));
      append(std::move(save));
      last_writer_[buffer] = count(schedule_.steps) - 1;
    }
    place(std::move(nest), last_writer_[buffer]);
    return buffer;
  }

  /// The other way to survive a failure is to write a copy of the whole base, and copy that back.
  static bool is_worth_saving(const Access& target, const Node& update) {
    Extent run = 1;
    for (int axis = 0; axis < target.view.rank(); ++axis) {
      if (target.view.strides[axis].hint() == 1) run = target.view.shape[axis];
    }
    const Extent elements = numel(target.view.shape);
    return elements + elements / run * kElementsPerSavedRun <= numel(update.shape);
  }

  int compute_routine(const Node& value) {
    Routine routine{value.op, value.immediate,  value.dtype, value.shape,
                    {},       temporary(value), value.origin};
    std::vector<int> operands = value.operands;
    if (value.op == Op::Loop) {
      const LoopParts parts(value);
      operands.resize(parts.tensors());
      routine.body = terms_of_body(graph_, value);
      routine.fed = parts.fed;
      routine.products = parts.products;
    }
    for (const int operand : operands) {
      routine.operand_dtypes.push_back(node(operand).dtype);
      Access access = locate(operand);
      const View& view = access.view;
      const bool has_rows = view.rank() == 0 || view.shape.back() == 1 || view.strides.back() == 1;
      routine.operands.push_back(
          has_rows ? access : Access{in_memory(operand), View::contiguous(view.shape)});
    }
    append(routine);
    return routine.result;
  }

  int call_library(int id) {
    const Node& value = node(id);
    LibraryCall call{static_cast<int>(value.immediate), value.is_effect()};
    const Axes storages = value.axes("reads");
    const Axes written = value.axes("writes");
    for (int i = 0; i < count(storages); ++i) {
      const bool writes = std::find(written.begin(), written.end(), storages[i]) != written.end();
      const int buffer = writes ? own_copy(value.operands[i]) : in_memory(value.operands[i]);
      (writes ? call.writes : call.reads).push_back({static_cast<int>(storages[i]), buffer});
    }
    library_steps_[id] = count(schedule_.steps);
    append(std::move(call));
    return parameters();  // The call itself has no value.
  }

  int library_result(const Node& result) {
    const int step = library_steps_.at(result.operands[0]);
    auto& call = std::get<LibraryCall>(schedule_.steps[step]);
    for (const Binding& write : call.writes) {
      if (write.storage == result.immediate) return write.buffer;
    }
    const int buffer = add_buffer({Buffer::Kind::Returned, result.dtype, numel(result.shape)});
    call.results.push_back({static_cast<int>(result.immediate), buffer});
    last_writer_[buffer] = step;
    return buffer;
  }

  // Existing storages are overwritten last, when nothing reads their old contents any more.
  void write_outputs() {
    std::vector<std::pair<int, int>> overwrites;
    for (const Output& output : graph_.outputs) {
      const Node& contents = node(output.node);
      const int source = buffer_of_[output.node];
      if (!output.transposed.empty()) schedule_.private_outputs.push_back(output);
      if (!output.existing) {
        transfer(source, add_buffer({Buffer::Kind::Computed, contents.dtype, numel(contents.shape),
                                     output.storage}));
      } else if (const int target = existing(output.storage, contents); source != target) {
        const bool may_change = schedule_.buffers[source].kind == Buffer::Kind::Existing;
        overwrites.emplace_back(may_change ? own_copy(output.node) : source, target);
      }
    }
    for (const auto& [source, target] : overwrites) transfer(source, target);
  }

  const Graph& graph_;
  const std::vector<Placement> placements_;
  std::vector<int> buffer_of_;    // By node.
  std::vector<bool> overwrites_;  // By node: whether it ends in an existing storage.
  // By buffer: a step.
  std::vector<int> last_writer_;
  std::vector<int> last_reader_;
  std::set<int64_t> overwritten_;  // Storages.
  std::set<int> amended_;  // Buffers that start as copies of an existing storage, or of each other.
  std::map<int, int> existing_;
  std::map<int, int> library_steps_;
  int parameters_ = -1;
  int last_effect_ = -1;    // A node.
  int last_fallible_ = -1;  // A step.
  Schedule schedule_;
};

}  // namespace

Schedule fuse(const Graph& graph) { return Fuser(graph).run(); }

}  // namespace wick
