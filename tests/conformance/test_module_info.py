"""PyTorch's ModuleInfo and OptimizerInfo databases, on the device against CPU eager."""

import copy

import pytest
import torch
from torch.testing._internal.common_modules import module_db
from torch.testing._internal.common_optimizers import optim_db

from judge import Judge, gradients, tensors_in

MODULE_CASES = {
    f"{info.name}-{mode}-{str(dtype).removeprefix('torch.')}": (info, mode == "train", dtype)
    for dtype in (torch.float32, torch.float64, torch.bfloat16)
    for info in module_db
    for mode in (("train", "eval") if info.train_and_eval_differ else ("train",))
    if dtype in info.dtypes
}
OPTIMIZER_CASES = {
    f"{info.name}-{kind}-{str(dtype).removeprefix('torch.')}": (info, kind, dtype)
    for dtype in (torch.float32, torch.bfloat16)
    for info in optim_db
    for kind in ("loop", *info.supported_impls)
    if kind != "differentiable" and not info.only_supports_sparse_grads
}
STEPS = 4


def forward_and_backward(module_class, sample, training, dtype):
    def call(device, arguments):
        args, kwargs = arguments
        built = copy.deepcopy(sample.constructor_input)
        module = module_class(*built.args, **built.kwargs).to(dtype).train(training)
        if any(tensor.dtype == torch.float64 for tensor in tensors_in(arguments)):
            module.double()
        module.to(device)
        with torch.set_grad_enabled(training):
            results = module(*args, **kwargs)
        return results, gradients(results, (arguments, *module.parameters())), [*module.buffers()]

    return call


@pytest.mark.filterwarnings("ignore")
@pytest.mark.cases(MODULE_CASES, one_in=lambda name: 4 if name.endswith("float32") else 20)
def test_module(case, share):
    info, training, dtype = case
    samples = info.module_inputs_func(info, "cpu", dtype, requires_grad=training, training=training)
    with Judge() as judge:
        for number, sample in share.of(s for s in samples if s.forward_input is not None):
            arguments = sample.forward_input.args, sample.forward_input.kwargs
            call = forward_and_backward(info.module_cls, sample, training, dtype)
            judge.compare("plain", f"sample {number} {sample.desc}", call, arguments)
    judge.assert_not_idle()


def train(info, settings):
    def call(_, parameters):
        optimizer = info.optim_cls(parameters, **copy.deepcopy(settings))

        def closure():
            for parameter in parameters:
                parameter.grad = parameter.detach() * 2 - 0.5
            return sum((p.detach() - 0.25).square().sum() for p in parameters)

        for _ in range(STEPS):
            optimizer.step(closure)
        return parameters

    return call


@pytest.mark.filterwarnings("ignore")
@pytest.mark.cases(OPTIMIZER_CASES, one_in=lambda name: 2 if name.endswith("float32") else 6)
def test_optimizer(case, share):
    info, kind, dtype = case
    parameters = [torch.randn(shape).to(dtype).requires_grad_() for shape in ((5, 7), (3, 37))]
    with Judge() as judge:
        for number, sample in share.of(info.optim_inputs_func(device="cpu", dtype=dtype)):
            settings = sample.kwargs | ({} if kind == "loop" else {kind: True})
            judge.compare(kind, f"sample {number} {settings}", train(info, settings), parameters)
    judge.assert_not_idle()
