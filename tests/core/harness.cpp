#include "harness.h"

#include <cmath>
#include <cstring>

#include "cpu/backend.h"
#include "cpu/passes/pipeline.h"
#include "cpu/plan/groups.h"
#include "cpu/plan/planner.h"
#include "device/lock.h"
#include "exported.h"
#include "support/error.h"
#include "xla/backend.h"

namespace wick {
namespace {

// Inputs lie between guard bytes, which show a stray store.
constexpr int64_t kGuardBytes = 256;
constexpr char kGuard = 0x5a;

constexpr Operator kReverse{"reverse"};

// Tests run on the main thread, which keeps the lock.
const DeviceLock lock = lock_device();

void write_element(char* address, Literal value) {
  int64_t bits = value.bits;
  if (value.dtype == DType::F32) bits = std::bit_cast<int32_t>(static_cast<float>(value.as_real()));
  std::memcpy(address, &bits, size_of(value.dtype));
}

Literal read_element(const char* address, DType dtype) {
  int64_t bits = 0;
  std::memcpy(&bits, address, size_of(dtype));
  if (dtype == DType::F32)
    return Literal::real(dtype, std::bit_cast<float>(static_cast<int32_t>(bits)));
  return dtype == DType::F64 || dtype == DType::Bool ? Literal{dtype, bits}
                                                     : Literal::integer(dtype, bits);
}

Memory guarded(const Elements& elements, DType dtype) {
  const int64_t bytes = int64_t{count(elements)} * size_of(dtype) + 2 * kGuardBytes;
  const Memory block = allocate(bytes);
  char* data = static_cast<char*>(std::memset(block.get(), kGuard, bytes)) + kGuardBytes;
  for (int64_t i = 0; i < count(elements); ++i)
    write_element(data + i * size_of(dtype), elements[i]);
  return {block, data};
}

bool guards_hold(Storage& storage) {
  const char* data = static_cast<char*>(storage.memory().get());
  const char* end = data + storage.bytes();
  return std::count(data - kGuardBytes, data, kGuard) == kGuardBytes &&
         std::count(end, end + kGuardBytes, kGuard) == kGuardBytes;
}

Contents contents_of(const DeviceTrace& trace) {
  Contents contents;
  for (int number = 0; number < count(trace.slots()); ++number) {
    const Slot& slot = trace.slots()[number];
    if (!trace.storage(number).has_memory()) continue;
    const char* data = static_cast<char*>(trace.storage(number).memory().get());
    Elements& elements = contents[number];
    for (int64_t at = 0; at < trace.storage(number).bytes(); at += size_of(slot.dtype))
      elements.push_back(read_element(data + at, slot.dtype));
  }
  return contents;
}

bool agree(Literal actual, Literal expected, double tolerance) {
  if (actual == expected || !is_float(expected.dtype)) return actual == expected;
  const double a = actual.as_real();
  const double b = expected.as_real();
  return (std::isnan(a) && std::isnan(b)) ||
         (std::isfinite(b) && std::abs(a - b) <= tolerance * (1 + std::abs(b)));
}

Graph without_keeps(Graph graph) {
  for (Node& node : graph.nodes) node.op = node.op == Op::Keep ? Op::Copy : node.op;
  return graph;
}

/// Null unless WICK_TARGET is the path of a plug-in.
RemoteBackend* test_accelerator() {
  static const char* const path = std::getenv("WICK_TARGET");
  static RemoteBackend* const backend =
      path != nullptr ? xla::start_backend(path, {}, "", "").release() : nullptr;
  return backend;
}

}  // namespace

Backend& test_backend() {
  static CpuBackend backend(host_target());
  return backend;
}

Plan plan_of(const Schedule& schedule, const Words& replay, const kernels::Machine& machine,
             Team& team) {
  static KernelCache kernels(host_target().processor, KeepKernels::InMemory);
  Planner planner(schedule, machine.target, kernels);
  const Backend::Planned planned = planner.plan(replay, machine.threads);
  planned.finish(team);
  return dynamic_cast<const Plan&>(*planned.executable);
}

std::vector<Memory> TestHost::call_library(const Instruction& instruction,
                                           const std::function<void*(int)>& address_of) {
  const Argument& source = instruction.arguments[0];
  const int64_t element = size_of(source.dtype);
  const int64_t bytes = source.view.shape[0].hint() * element;
  char* data = static_cast<char*>(address_of(source.storage));
  const Memory result = allocate(bytes);
  for (int64_t at = 0; at < bytes; at += element)
    std::memcpy(static_cast<char*>(result.get()) + at, data + bytes - element - at, element);
  if (!source.is_written) return {result};
  std::memcpy(data, result.get(), bytes);
  return {};
}

int Program::declare(DType dtype, const Shape& shape) {
  storages_.push_back({dtype, numel(shape)});
  return count(storages_) - 1;
}

Value Program::input(const Shape& shape, DType dtype, int lowest, int highest) {
  Elements elements(numel(shape).hint());
  for (Literal& element : elements) {
    const auto draw = static_cast<int64_t>(random_() % (highest - lowest + 1));
    element = Literal::integer(dtype, lowest + draw);
  }
  const int storage = declare(dtype, shape);
  inputs_[storage] = std::move(elements);
  return graph.add({.op = Op::Input, .dtype = dtype, .shape = shape, .immediate = storage});
}

Value Program::input(const Shape& shape, Elements elements) {
  const Value x = input(shape, elements[0].dtype);
  inputs_[count(storages_) - 1] = std::move(elements);
  return x;
}

Value Program::parameter(Literal value) {
  parameters_.push_back(value);
  return graph.add(
      {.op = Op::Parameter, .dtype = value.dtype, .immediate = count(parameters_) - 1});
}

Value Program::reversed_by_library(Value x, bool in_place, bool may_fail) {
  const int source = declare(x.dtype(), x.shape());
  const int result = in_place ? source : declare(x.dtype(), x.shape());
  const Value call = graph.add({.op = Op::Library,
                                .dtype = DType::Bool,
                                .attributes = {{source}, Shape(in_place, source), {may_fail}},
                                .immediate = count(reversals_)},
                               {x});
  reversals_.push_back({source, result});
  return graph.add({.op = Op::Result, .dtype = x.dtype(), .shape = x.shape(), .immediate = result},
                   {call});
}

void Program::output(Value x) { graph.outputs.push_back({declare(x.dtype(), x.shape()), x.id()}); }

void Program::overwrite(Value input, Value x) {
  graph.outputs.push_back({static_cast<int>(input.node().immediate), x.id(), true});
}

Program Program::replayed(const Words& replay) const {
  Program result = *this;
  const auto settle = [&](Shape& shape) {
    for (Extent& extent : shape) extent = extent.in(replay);
  };
  for (Node& node : result.graph.nodes) {
    settle(node.shape);
    for (Shape& attribute : node.attributes) settle(attribute);
  }
  for (Declared& storage : result.storages_) storage.length = storage.length.in(replay);
  for (auto& [storage, elements] : result.inputs_) {
    const Elements& pattern = inputs_.at(storage);
    elements.resize(result.storages_[storage].length.hint());
    for (int i = 0; i < count(elements); ++i) elements[i] = pattern[i % count(pattern)];
  }
  return result;
}

Schedule Program::schedule(const Target& target) const {
  Schedule steps = make_schedule(optimize(graph, target));
  form_groups(steps, target);
  return steps;
}

DeviceTrace Program::make_trace() const {
  DeviceTrace trace;
  for (int number = 0; number < count(storages_); ++number) {
    const auto [dtype, length] = storages_[number];
    Memory memory = inputs_.contains(number) ? guarded(inputs_.at(number), dtype) : nullptr;
    trace.add_slot(std::make_shared<Storage>(length.hint() * size_of(dtype), std::move(memory)),
                   dtype);
  }
  for (const auto [source, result] : reversals_) {
    const Words shape = {storages_[source].length.hint()};
    trace.begin(kReverse, false, storages_[source].dtype, 1, source != result);
    trace.tensor(source, shape, Words{1}, 0, source == result);
    if (source != result) trace.tensor(result, shape, Words{1}, 0, true);
  }
  for (const Literal value : parameters_) trace.scalar(value, Argument::Form::Number, false);
  return trace;
}

testing::AssertionResult Program::run_matches(const Plan& plan, const DeviceTrace& trace,
                                              Host& host, double tolerance) const {
  const Contents before = contents_of(trace);
  return run_gives(plan, trace, host, evaluate(graph, before, parameters_), tolerance);
}

testing::AssertionResult Program::run_gives(const Executable& plan, const DeviceTrace& trace,
                                            Host& host, const std::optional<Contents>& expected,
                                            double tolerance) const {
  const auto* on_cpu = dynamic_cast<const Plan*>(&plan);
  const auto failure = [&](const auto&... parts) {
    return testing::AssertionFailure()
           << text("on ", host.threads(), " threads, ", parts..., '\n', graph,
                   on_cpu != nullptr ? text(*on_cpu->schedule) : "");
  };
  const Contents before = contents_of(trace);
  Backend& backend = on_cpu != nullptr ? test_backend() : *test_accelerator();
  if (Runner(host, backend).run(plan, trace) != expected.has_value())
    return failure("a check is wrong");
  Contents actual = contents_of(trace);
  for (const auto& [storage, elements] : expected ? *expected : before) {
    const Elements& found = actual[storage];
    if (found.size() != elements.size()) return failure("storage ", storage, " has no memory");
    if (on_cpu != nullptr && inputs_.contains(storage) && !guards_hold(trace.storage(storage)))
      return failure("a store lands outside storage ", storage);
    for (int i = 0; i < count(elements); ++i) {
      if (!agree(found[i], elements[i], tolerance))
        return failure("storage ", storage, " has ", found[i], " at ", i, ", not ", elements[i]);
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Program::matches_reference(const Schedule& schedule, const Words& replay,
                                                    double tolerance) const {
  const std::optional<Contents> expected = evaluate(graph, inputs_, parameters_);
  for (const int threads : {2, 1, 5}) {
    TestHost host(threads);
    const Plan plan = plan_of(schedule, replay, {host_target(), threads}, host);
    if (auto result = run_gives(plan, make_trace(), host, expected, tolerance); !result)
      return result;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Program::matches_on_accelerator(double tolerance) const {
  TestHost host(1);
  const auto program = test_accelerator()->compile(
      run_passes(without_keeps(graph), portable_passes()), {}, host.threads(), {});
  const Backend::Planned planned = program->plan({}, host.threads());
  planned.finish(host);
  return run_gives(*planned.executable, make_trace(), host, evaluate(graph, inputs_, parameters_),
                   tolerance);
}

testing::AssertionResult Program::matches_when_exported(double tolerance) const {
  TestHost host(1);
  const std::optional<Contents> expected = evaluate(graph, inputs_, parameters_);
  const auto arrays = run_exported(without_keeps(graph), make_trace(), host);
  const auto failure = [&](const auto&... parts) {
    return testing::AssertionFailure() << text("when exported, ", parts..., '\n', graph);
  };
  if (arrays.has_value() != expected.has_value()) return failure("a check is wrong");
  for (int place = 0; arrays && expected && place < count(*arrays); ++place) {
    const char* data = (*arrays)[place].elements.data();
    for (int64_t i = 0; const Literal wanted : expected->at(graph.outputs[place].storage)) {
      const Literal found = read_element(data + i * size_of(wanted.dtype), wanted.dtype);
      if (!agree(found, wanted, tolerance))
        return failure("output ", place, " has ", found, " at ", i, ", not ", wanted);
      ++i;
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult Program::matches_reference(double tolerance) const {
  try {
    if (runs_exported(graph)) return matches_when_exported(tolerance);
    if (test_accelerator() != nullptr) return matches_on_accelerator(tolerance);
    return matches_reference(schedule(), {}, tolerance);
  } catch (const std::exception& error) {
    return testing::AssertionFailure() << text(error.what(), '\n', graph);
  }
}

testing::AssertionResult Program::matches_on_every_target(double tolerance) const {
  if (auto result = matches_reference(tolerance);
      !result || test_accelerator() != nullptr || runs_exported(graph))
    return result;
  const std::optional<Contents> expected = evaluate(graph, inputs_, parameters_);
  TestHost host(3);
  for (const std::string_view isa : {"avx512", "avx2", "neon"}) {
    Target target = target_named(isa);
    target.cores = 64;
    const Schedule steps = schedule(target);
    const Plan plan = plan_of(steps, {}, {target, 64}, host);
    if (auto result = run_gives(plan, make_trace(), host, expected, tolerance); !result)
      return result << "for " << isa;
  }
  return testing::AssertionSuccess();
}

Value flip(Value x, int axis) { return slice(x, axis, x.size(axis) - 1, x.size(axis), -1); }

}  // namespace wick
