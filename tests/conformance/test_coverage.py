"""Each operator of operators.txt, and each that ATen tags as core, runs in the way of its class."""

import re
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import torch_wick
from calls import arguments_for, aten, operator
from judge import gradients, placed, tensors_in
from oracle import assert_generated, assert_same

pytestmark = pytest.mark.filterwarnings("ignore")


def read_classes():
    text = re.sub(r"#.*", "", Path(__file__).with_name("operators.txt").read_text())
    _, *parts = re.split(r"\[(\w+)\]", text)
    return {title: names.split() for title, names in zip(parts[::2], parts[1::2], strict=True)}


def core_operators():
    names = (name.removeprefix("aten::") for name in torch._C._dispatch_get_all_op_names())
    return sorted(n for n in names if "::" not in n and torch.Tag.core in operator(n).tags)


LISTED, CORE = read_classes(), core_operators()
STORAGE = {*LISTED["storage"], "sym_size.int", "sym_stride.int", "sym_numel", "sym_storage_offset"}
STORAGE |= {"sym_is_contiguous", *(name for name in CORE if operator(name).is_view)}
LIBRARY = {*LISTED["library"], "linalg_eigh", "native_dropout", "rand", "randn", "randperm"}
LIBRARY |= {name for name in CORE if name.startswith("_fft")}
GENERATED = {*LISTED["generated"], *CORE} - STORAGE - LIBRARY
# Their shapes or their draws depend on values.
MAY_CUT = {"bernoulli", "bernoulli_.Tensor", "masked_select", "nonzero"}
# Where taking the suffix off does not give the operator whose gradient it is.
FORWARD = {
    "_log_softmax_backward_data": "_log_softmax",
    "_softmax_backward_data": "_softmax",
    "embedding_dense_backward": "embedding",
    "log_sigmoid_backward": "log_sigmoid_forward",
    "nll_loss2d_backward": "nll_loss2d_forward",
    "nll_loss_backward": "nll_loss_forward",
    "rrelu_with_noise_backward": "rrelu_with_noise_backward",
}
WITHOUT_GRADIENT = {"rrelu_with_noise_backward", "scatter.reduce", "scatter.value_reduce"}
RENAMED = {
    "cholesky": "linalg_cholesky",
    "qr": "linalg_qr",
    "convolution_backward_overrideable": "convolution_backward",
    "convolution_overrideable": "convolution",
}


class Witness(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.seen.add(function)
        return function(*args, **(kwargs or {}))


def call(name, arguments, device, differentiates):
    """On operands that are still pending, and with gradients where PyTorch has a formula."""
    arguments = tree_map_only(torch.Tensor, torch.clone, placed(arguments, device))
    if "lengths" in arguments:
        arguments["lengths"] = torch.tensor(arguments["lengths"])
    schema = operator(name)._schema
    for key, value in arguments.items() if differentiates and not schema.is_mutable else ():
        for tensor in tensors_in(value):
            tensor.requires_grad_(tensor.is_floating_point() and not key.startswith("running"))
    torch.manual_seed(0)
    torch_wick.reset_metrics()
    args = [arguments.pop(p.name) for p in schema.arguments[:1] if p.name == "self"]
    results = operator(name)(*args, **arguments)
    followed = results[:1] if differentiates == "first" else results
    return results, tensors_in((args, arguments)), gradients(followed, (args, arguments))


@pytest.mark.parametrize("name", sorted(GENERATED))
def test_generated(name):
    name = RENAMED.get(name, name)
    forward = FORWARD.get(name, name.removesuffix("_backward"))
    arguments = arguments_for(forward)
    differentiates = forward != name or name in {*LISTED["generated"]} - WITHOUT_GRADIENT
    if name == "native_group_norm_backward":
        # PyTorch 2.13 takes another formula if the statistics have gradients too.
        differentiates = "first"
    with Witness() as witness:
        want = call(forward, arguments, "cpu", differentiates)
    assert forward == name or operator(name) in witness.seen
    with torch_wick.options(compile="always"):
        got = call(forward, arguments, "wick", differentiates)
        torch_wick.sync()
    assert_generated()
    assert_same(got, want, inputs=arguments)


@pytest.mark.parametrize("name", sorted(LIBRARY))
def test_library(name):
    name = RENAMED.get(name, name)
    arguments = arguments_for(name)
    want = call(name, arguments, "cpu", False)
    with torch_wick.options(compile="always"):
        got = call(name, arguments, "wick", False)
    if name not in MAY_CUT:
        assert (torch_wick.metrics()["executions"], torch_wick.metrics()["fallbacks"]) == (0, {})
    assert_same(got, want)


def test_views_and_allocation_run_nothing():
    x = torch.ones(1, 4, 4, device="wick")
    torch_wick.reset_metrics()
    views = [aten._unsafe_view(x, [16]), aten.alias(x), x.as_strided([2], [3]), x.diagonal()]
    views += [x.expand(2, 4, 4), x.permute(2, 1, 0), x[0], x[:, 1:], *x.split(2, 1), *x.unbind(1)]
    views += [*x.split([1, 3], 2), x.squeeze(), x.squeeze(0), x[0].t(), x.mT, x[None], x.view(16)]
    views += [x[None].squeeze_(0).squeeze_().t_().transpose_(0, 1).unsqueeze_(0)]
    views += [x[0].as_strided_([2], [2])]
    x.new_empty(3).resize_(9), x.new_empty_strided([2], [2])
    assert all(torch._C._is_alias_of(view, x) for view in views)
    assert not any(torch_wick.metrics().values())


def test_the_list_is_whole():
    assert sum(map(len, LISTED.values())) == 332
