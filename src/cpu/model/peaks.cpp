#include "cpu/model/peaks.h"

#include <algorithm>
#include <cstring>

#include "ir/dtype.h"
#include "jit/jit.h"
#include "loops/builder.h"
#include "runtime/memory.h"
#include "support/clock.h"

namespace wick {
namespace {

using loops::Reg;
using loops::Regs;

// Enough to keep two multipliers with a latency of four cycles busy.
constexpr int kChains = 12;
constexpr int kStreams = 8;
constexpr int64_t kTurns = 1 << 21;
constexpr int64_t kLargestBlock = int64_t{256} << 20;
// By each thread, in one try.
constexpr int64_t kBytesRead = int64_t{128} << 20;
// The best counts, since a neighbour on the machine can only slow a try.
constexpr int kTries = 6;

/// Each task is one call of `turn`, which maps `chains` vectors to their next values.
MachineCode compile_loop(const Target& target, int chains,
                         const std::function<Regs(Reg memory, Regs)>& turn) {
  loops::Builder builder("peak");
  const int lanes = target.vector_bytes / size_of(DType::F32);
  const Reg memory = builder.buffer(builder.index(0), DType::F32);
  Regs first;
  for (int64_t i = 0; i < chains; ++i)
    first.push_back(builder.reload(builder.advance(memory, i * lanes), lanes));
  const Regs last = builder.loop(builder.begin(), builder.end(), 1, first,
                                 [&](Reg, const Regs& sums) { return turn(memory, sums); });
  for (int64_t i = 0; i < chains; ++i) builder.store(builder.advance(memory, i * lanes), last[i]);
  return jit::load(jit::compile_object(std::move(builder).finish(), target.processor));
}

Regs multiply_and_add(Reg memory, Regs sums) {
  const Reg factor = memory.builder->load(memory, sums[0].lanes());
  for (Reg& sum : sums) sum = mul_add(sum, factor, factor);
  return sums;
}

/// Reads as many elements as argument 0 says, in several streams, as one would not fill the bus.
Regs read_through(Reg memory, const Regs& sums) {
  loops::Builder& builder = *memory.builder;
  const int lanes = sums[0].lanes();
  const Reg length = builder.argument(0) / kStreams;
  return builder.loop(builder.index(0), length, lanes, sums, [&](Reg position, Regs next) {
    for (int i = 0; i < kStreams; ++i) {
      const Reg stream = builder.advance(memory, length * i);
      next[i] = next[i] + builder.reload(builder.advance(stream, position), lanes);
    }
    return next;
  });
}

/// How many times a second the team does `tasks` tasks on each of its threads.
double rate_of(const MachineCode& code, Team& team, void* memory, int64_t bytes_each,
               int64_t tasks) {
  const int64_t elements = bytes_each / size_of(DType::F32);
  double best = 0;
  for (int i = 0; i < kTries; ++i) {
    const Clock::time_point start = Clock::now();
    for_each_in_team(team, team.threads(), [&](int part) {
      void* const own = static_cast<char*>(memory) + part * bytes_each;
      code.function(&own, &elements, 0, tasks, nullptr);
    });
    best = std::max(best, 1 / seconds_since(start));
  }
  return best * static_cast<double>(tasks * team.threads());
}

std::array<int64_t, kMemoryLevels - 1> capacities(const Target& target, int threads) {
  return {target.l1_bytes * threads, target.l2_bytes * threads,
          std::max(target.l3_bytes, target.l2_bytes * threads)};
}

}  // namespace

int level_holding(int64_t bytes, const Target& target, int threads) {
  return static_cast<int>(std::ranges::count_if(capacities(target, threads),
                                                [&](int64_t room) { return room < bytes; }));
}

Peaks measure_peaks(const Target& target, Team& team) {
  const int threads = team.threads();
  const Memory memory = allocate(kLargestBlock);
  std::memset(memory.get(), 0, kLargestBlock);
  const auto room = capacities(target, threads);
  // The third cache is shared with other programs, and so only a little of it is asked for.
  const std::array sizes = {room[0] / 2, room[1] / 2, std::min(room[2] / 2, 4 * room[1]),
                            kLargestBlock};
  Peaks peaks;
  peaks.operations = 2.0 * kChains * target.vector_bytes / size_of(DType::F32) *
                     rate_of(compile_loop(target, kChains, multiply_and_add), team, memory.get(),
                             kChains * kAlignment, kTurns);
  const MachineCode reader = compile_loop(target, kStreams, read_through);
  for (int level = 0; level < kMemoryLevels; ++level) {
    // An odd number of lines keeps the streams out of each other's cache sets.
    const int64_t lines = std::min(sizes[level], kLargestBlock) / threads / kStreams / kAlignment;
    const int64_t bytes_each = ((lines - 1) | 1) * kStreams * kAlignment;
    peaks.bytes[level] =
        static_cast<double>(bytes_each) *
        rate_of(reader, team, memory.get(), bytes_each, ceil_div(kBytesRead, bytes_each));
  }
  return peaks;
}

}  // namespace wick
