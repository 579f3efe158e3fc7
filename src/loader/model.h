// What the sessions of one file share: its code, and its weights in the forms that the code reads.
#pragma once

#include <mutex>

#include "loader/instance.h"
#include "loader/signature.h"
#include "runtime/context.h"

namespace wick::loader {

/// Threads may use it at once. Only `bind_weights` runs any of the file's machine code.
class Model {
 public:
  Model(const std::string& path, std::string_view isa);

  const File& file() const { return file_; }
  const format::Code& code() const { return code_; }
  const Signature& signature() const { return signature_; }
  uint64_t state_bytes() const;
  std::string summary() const;

  struct Prepared {
    Instance instance;
    /// Without their data.
    std::vector<wick_tensor> outputs;
  };
  /// For inputs that have given these sizes.
  Prepared prepare(std::span<const wick_tensor> inputs, const Words& sizes, int threads) const;

  /// Gives the instance's weights their addresses, and first packs those that no run has needed.
  void bind_weights(const Instance& instance, Buffers& buffers, Team& team) const;

 private:
  Instance recipe(uint32_t number, int threads) const;
  void derive(const std::vector<uint32_t>& recipes, Team& team) const;
  void check_buffers(const Instance& instance, std::span<const wick_tensor> inputs,
                     const Words& output_bytes) const;

  File file_;
  Signature signature_;
  const format::Code& code_;
  Kernels kernels_;
  Numbers example_;
  mutable std::mutex mutex_;
  mutable std::vector<Memory> stored_;
  mutable std::vector<Memory> derived_;
};

}  // namespace wick::loader
