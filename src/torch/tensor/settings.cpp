#include "torch/tensor/settings.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/DefaultDtype.h>

#include <atomic>
#include <bit>

#include "support/float_mode.h"

namespace wick::bridge {
namespace {

struct Settings {
  uint64_t threads : 16;
  uint64_t default_dtype : 8;
  uint64_t matmul_precision : 8;
  uint64_t convolution_precision : 8;
  uint64_t uses_onednn : 1;
  uint64_t uses_nnpack : 1;
  uint64_t is_deterministic : 1;
  uint64_t only_warns : 1;
  uint64_t flushes_denormals : 1;
  uint64_t unused : 19;
};

uint8_t precision_of(at::Float32Op op) {
  return static_cast<uint8_t>(at::globalContext().float32Precision(at::Float32Backend::MKLDNN, op));
}

void set_precision(at::Float32Op op, uint8_t wanted) {
  using Precision = at::Float32Precision;
  const auto precision = static_cast<Precision>(wanted);
  // None comes first, so that an inherited precision goes on being inherited.
  for (const Precision attempt :
       {Precision::NONE, precision == Precision::NONE ? Precision::IEEE : precision}) {
    if (precision_of(op) == wanted) return;
    at::globalContext().setFloat32Precision(at::Float32Backend::MKLDNN, op, attempt);
  }
}

/// Each takes several look-ups in a hash table.
struct Precisions {
  uint8_t matmul, convolution;
};

std::atomic<Precisions> last_precisions = Precisions{};

int64_t settings_with(Precisions precisions) {
  const at::Context& context = at::globalContext();
  return std::bit_cast<int64_t>(Settings{
      .threads = static_cast<uint16_t>(at::get_num_threads()),
      .default_dtype = static_cast<uint8_t>(c10::get_default_dtype_as_scalartype()),
      .matmul_precision = precisions.matmul,
      .convolution_precision = precisions.convolution,
      .uses_onednn = context.userEnabledMkldnn(),
      .uses_nnpack = context.userEnabledNNPACK(),
      .is_deterministic = context.deterministicAlgorithms(),
      .only_warns = context.deterministicAlgorithmsWarnOnly(),
      .flushes_denormals = flushes_denormals(),
      .unused = 0,
  });
}

Precisions current_precisions() {
  return {precision_of(at::Float32Op::MATMUL), precision_of(at::Float32Op::CONV)};
}

}  // namespace

int64_t current_settings() {
  const Precisions precisions = current_precisions();
  last_precisions.store(precisions, std::memory_order_relaxed);
  return settings_with(precisions);
}

int64_t settings_for_pointwise() {
  return settings_with(last_precisions.load(std::memory_order_relaxed));
}

void apply_settings(int64_t word) {
  const auto wanted = std::bit_cast<Settings>(word);
  const auto now = std::bit_cast<Settings>(current_settings());
  at::Context& context = at::globalContext();
  if (wanted.threads != now.threads) at::set_num_threads(wanted.threads);
  if (wanted.default_dtype != now.default_dtype) {
    c10::set_default_dtype(
        c10::scalarTypeToTypeMeta(static_cast<c10::ScalarType>(wanted.default_dtype)));
  }
  set_precision(at::Float32Op::MATMUL, wanted.matmul_precision);
  set_precision(at::Float32Op::CONV, wanted.convolution_precision);
  if (wanted.uses_onednn != now.uses_onednn) context.setUserEnabledMkldnn(wanted.uses_onednn);
  if (wanted.uses_nnpack != now.uses_nnpack) context.setUserEnabledNNPACK(wanted.uses_nnpack);
  if (wanted.is_deterministic != now.is_deterministic || wanted.only_warns != now.only_warns) {
    context.setDeterministicAlgorithms(wanted.is_deterministic, wanted.only_warns);
  }
  if (wanted.flushes_denormals != now.flushes_denormals) {
    context.setFlushDenormal(wanted.flushes_denormals);
  }
  last_precisions.store(current_precisions(), std::memory_order_relaxed);
}

}  // namespace wick::bridge
