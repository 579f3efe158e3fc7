// Trains a small classifier on the device and on the CPU, with no Python, and compares the two.
// <torch/torch.h> works too; these narrow headers only compile sooner.

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <wick/wick.h>

#include <cmath>
#include <iostream>

namespace {

constexpr int kSteps = 100;
constexpr double kLearningRate = 0.2;

/// Returns the last step's loss.
float train(at::Device device) {
  const at::Generator generator = at::detail::createCPUGenerator(0);
  const auto draw = [&](at::IntArrayRef shape, double scale) {
    return at::randn(shape, generator).mul(scale).to(device);
  };
  const at::Tensor inputs = draw({256, 16}, 1);
  const at::Tensor labels = inputs.mm(draw({16, 4}, 1)).argmax(1);
  at::Tensor hidden = draw({64, 16}, 0.25).requires_grad_();
  at::Tensor output = draw({4, 64}, 0.125).requires_grad_();

  at::Tensor loss;
  for (int step = 0; step < kSteps; ++step) {
    loss = at::cross_entropy_loss(at::linear(at::linear(inputs, hidden).relu(), output), labels);
    loss.backward();
    for (at::Tensor* weight : {&hidden, &output}) {
      weight->detach().sub_(weight->grad(), kLearningRate);
      weight->mutable_grad().reset();
    }
    wick::end_step();
  }
  return loss.item<float>();
}

}  // namespace

int main() {
  wick::register_device();
  wick::set_option("compile", "always");

  const float loss = train(at::Device("wick"));
  const float expected = train(at::Device("cpu"));
  const wick::Counters counters = wick::counters();
  std::cout << "loss after " << kSteps << " steps: " << loss << " on wick, " << expected
            << " on the CPU\n"
            << counters.compiles << " programs, " << counters.kernel_launches
            << " kernel launches, " << counters.fallbacks.size() << " operators fell back\n";
  return std::abs(loss - expected) < 1e-4 && counters.kernel_launches >= kSteps ? 0 : 1;
}
