// One caller's use of a model: its threads, its arena, and its copy of the state.
#pragma once

#include "loader/model.h"
#include "runtime/pool.h"
#include "support/lru.h"

namespace wick::loader {

/// wick/runtime.h describes its functions.
class Session {
 public:
  using Tensors = std::span<const wick_tensor>;

  Session(std::shared_ptr<const Model> model, int threads);

  void reset();
  void measure(Tensors inputs, std::span<wick_tensor> outputs);
  void run_into(Tensors inputs, Tensors outputs);
  void run(Tensors inputs, std::span<wick_tensor> outputs);
  int64_t arena_bytes() const { return arena_bytes_; }

 private:
  struct Ready : Model::Prepared {
    /// They have no addresses until its first run.
    Buffers buffers;
  };

  Ready& ready_for(Tensors inputs, size_t outputs);
  void bind_own(Ready& ready);

  std::shared_ptr<const Model> model_;
  Pool pool_;
  Context context_;
  std::vector<Memory> state_;  // By stored tensor.
  Lru<Ready> ready_;
  std::vector<Memory> results_;
  int64_t arena_bytes_ = 0;
};

}  // namespace wick::loader
