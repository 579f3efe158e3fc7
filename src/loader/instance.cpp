#include "loader/instance.h"

#include <cmath>

#include "loader/failure.h"
#include "runtime/jobs.h"
#include "runtime/layout.h"
#include "runtime/memory.h"

namespace wick::loader {
namespace {

using format::Role;

// No machine has the memory, and sums of such sizes stay within 64 bits.
constexpr int64_t kLargestBuffer = int64_t{1} << 44;
constexpr size_t kMostBuffers = size_t{1} << 18;

double distance(double a, double b) { return std::abs(std::log(a / b)); }

int64_t checked_bytes(int64_t bytes) {
  require_sound(bytes >= 0, "a buffer has a negative size");
  if (bytes > kLargestBuffer)
    throw Failure(WICK_OUT_OF_MEMORY, "out of memory: these sizes need ", bytes, " bytes at once");
  return bytes;
}

const format::Plan& choose_plan(const format::Program& program, int threads) {
  const format::Plan* best = &item(program.plans(), 0);
  for (const format::Plan* plan : list(program.plans())) {
    if (distance(plan->threads(), threads) < distance(best->threads(), threads)) best = plan;
  }
  return *best;
}

std::shared_ptr<KernelCall> call_of(const format::Call& source, const Numbers& numbers,
                                    const Kernels& kernels, int threads) {
  KernelCall call{
      .arguments = numbers[source.arguments()],
      .tasks = numbers[source.tasks()],
      .workspace_bytes = round_up(checked_bytes(numbers[source.workspace_bytes()]), kAlignment),
      .cycles = static_cast<double>(numbers[source.work()]) * source.cycles_per_work()};
  require_sound(source.kernel() < kernels.size() && call.tasks >= 0 &&
                    call.tasks <= kLargestBuffer && call.cycles >= 0,
                "a call is wrong");
  call.code = kernels[source.kernel()];
  share_among(call, threads);
  return std::make_shared<KernelCall>(std::move(call));
}

int buffer_of(uint32_t buffer, const format::Program& program) {
  require_sound(item(program.buffers(), buffer).role() != Role::Unused, "a buffer is missing");
  return static_cast<int>(buffer);
}

Footprint footprint_of(const format::Save& save, const format::Program& program,
                       const Numbers& numbers) {
  Footprint footprint{buffer_of(save.buffer(), program), save.element_bytes(),
                      numbers[save.offset()], numbers[save.shape()], numbers[save.strides()]};
  for (const format::SavedIndex* index : list(save.indices())) {
    footprint.indices.push_back({buffer_of(index->buffer(), program), numbers[index->offset()],
                                 numbers[index->strides()], numbers[index->step()],
                                 numbers[index->bound()]});
  }
  return footprint;
}

int64_t bits_of(const format::Parameter& parameter, const Numbers& numbers) {
  const int64_t number = numbers[parameter.number()];
  if (!parameter.is_real()) return number;
  return std::bit_cast<int64_t>(parameter.factor() *
                                std::pow(static_cast<double>(number), parameter.exponent()));
}

}  // namespace

Instance::Instance(const format::Program& source, const Numbers& numbers, const Kernels& kernels,
                   int threads)
    : program(&source) {
  std::vector<int> conflicts;
  image.phases.emplace_back();
  for (const format::Step* step : list(choose_plan(source, threads).steps())) {
    require_sound(step->conflict() < count(conflicts), "a step waits for a later one");
    conflicts.push_back(step->conflict());
    Phase& phase = image.phases.back();
    if (const format::Call* call = step->call()) {
      phase.kernels.push_back(call_of(*call, numbers, kernels, threads));
      image.workspace_bytes =
          std::max(image.workspace_bytes, phase.kernels.back()->workspace_bytes);
      continue;
    }
    const format::Check* check = step->check();
    require_sound(check != nullptr || step->save() != nullptr, "a step is of an unknown kind");
    if (check != nullptr) {
      phase.then = std::make_shared<Interlude>(Check{buffer_of(check->buffer(), source)});
    } else {
      phase.then = std::make_shared<Interlude>(footprint_of(*step->save(), source, numbers));
    }
    messages.push_back(check != nullptr ? check->message()->c_str() : "");
    image.phases.emplace_back();
  }

  require_sound(list(source.buffers()).size() <= kMostBuffers, "a program has too many buffers");
  std::vector<Lifetime> lifetimes;
  for (const format::Buffer* buffer : list(source.buffers())) {
    const Role role = buffer->role();
    require_sound(role <= Role::MAX, "a buffer has an unknown role");
    bytes.push_back(role != Role::Unused ? checked_bytes(numbers[buffer->bytes()]) : 0);
    Lifetime& lifetime = lifetimes.emplace_back();
    if (role != Role::Temporary && role != Role::Output) continue;
    require_sound(buffer->first() <= buffer->last() && buffer->last() < conflicts.size(),
                  "a buffer outlives its program");
    // A caller's memory need not be aligned as temporaries are, and so lends them nothing.
    if (role == Role::Output) continue;
    lifetime = {bytes.back(), static_cast<int>(buffer->first()), static_cast<int>(buffer->last())};
    image.temporaries.push_back({count(bytes) - 1});
  }
  image.interface.buffers = count(bytes);
  lay_out(image, lifetimes, std::move(conflicts), threads);
  for (const format::Parameter* parameter : list(source.parameters()))
    parameters.push_back(bits_of(*parameter, numbers));
}

const format::Program& choose_program(const format::Code& code, const Numbers& numbers,
                                      const Words& sizes) {
  double volume = 1;
  for (const int64_t size : sizes) volume *= static_cast<double>(std::max<int64_t>(size, 1));
  const format::Program* best = nullptr;
  for (const format::Program* program : list(code.programs())) {
    if (std::ranges::all_of(numbers[program->guards()], [](int64_t guard) { return guard >= 0; }) &&
        (best == nullptr || distance(program->volume(), volume) < distance(best->volume(), volume)))
      best = program;
  }
  require_sound(best != nullptr, "no program serves these sizes");
  return *best;
}

}  // namespace wick::loader
