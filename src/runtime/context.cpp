#include "runtime/context.h"

#include "support/float_mode.h"

namespace wick {
namespace {

/// With a job for each kernel, which waits for all before it and begins on thread 0.
Phase in_single_file(const Phase& phase) {
  Phase file{.kernels = phase.kernels};
  for (int i = 0; i < count(phase.kernels); ++i)
    file.jobs.push_back({i, i + 1, i, 0, phase.kernels[i]->threads});
  return file;
}

}  // namespace

char* Context::reserve(const Image& image) {
  threads_ = team->threads();
  const int64_t bytes = image.arena_bytes + image.workspace_bytes * threads_;
  if (bytes > arena_bytes_) {
    release_arena();
    arena_ = allocate(bytes);
    arena_bytes_ = bytes;
  }
  char* const start = static_cast<char*>(arena_.get());
  workspaces_ = start + image.arena_bytes;
  workspace_bytes_ = image.workspace_bytes;
  return start;
}

void Context::release_arena() {
  arena_ = nullptr;
  arena_bytes_ = -1;
}

void Context::call(const KernelCall& kernel, void* const* buffers, int64_t begin, int64_t end,
                   int thread) const {
  kernel.code->function(buffers, kernel.arguments.data(), begin, end,
                        workspaces_ + thread * workspace_bytes_);
}

void Context::share_out(const Phase& phase, int first_step, void* const* buffers) {
  board_.post(phase, threads_);
  const femode_t mode = current_float_mode();
  const auto work = [&](int thread) {
    const FloatModeScope scope(&mode);
    const auto run = [&](int kernel, int64_t begin, int64_t end) {
      if (may_run(first_step + kernel)) call(*phase.kernels[kernel], buffers, begin, end, thread);
    };
    const auto announce = [&](int kernel) { observer->start(*phase.kernels[kernel]); };
    board_.work(thread, std::cref(run),
                observer != nullptr ? JobBoard::Announce(std::cref(announce)) : nullptr);
  };
  team->run_team(threads_, std::cref(work));
}

void Context::run_kernels(const Phase& phase, int first_step, void* const* buffers) {
  if (phase.jobs.empty() || threads_ == 1) {
    int step = first_step;
    for (const auto& kernel : phase.kernels) {
      if (observer != nullptr) observer->start(*kernel);
      if (may_run(step++)) call(*kernel, buffers, 0, kernel->tasks, 0);
    }
  } else if (observer != nullptr) {
    share_out(in_single_file(phase), first_step, buffers);
  } else {
    share_out(phase, first_step, buffers);
  }
  if (observer != nullptr) observer->stop();
}

}  // namespace wick
