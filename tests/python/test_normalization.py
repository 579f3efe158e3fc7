import pytest
import torch
import torch.nn.functional as F

import torch_wick
from oracle import assert_generated, check, with_gradients
from samples import OTHER_FLOATS, cases, check_raises, sample

aten = torch.ops.aten
CHANNELS = 18
MAPS = (3, CHANNELS, 7, CHANNELS)


def operands(shape=MAPS, layout="contiguous", dtype=torch.float32, parameters=None):
    """The input, weight, bias, running mean and running variance."""
    kind = parameters or dtype
    affine = [sample(CHANNELS, dtype=kind) for _ in range(2)]
    running = [(torch.rand(CHANNELS) + 0.5).to(kind) for _ in range(2)]
    return sample(*shape, layout=layout, dtype=dtype), *affine, *running


NORMS = {
    "softmax": lambda x, w, b, *_: F.softmax(x * w + b, -1),
    "log_softmax": lambda x, w, b, *_: F.log_softmax(x * w + b[:, None, None], 1),
    "batch": lambda x, w, b, mean, var: F.batch_norm(x, mean, var, w, b, True),
    "batch_eval": lambda x, w, b, mean, var: F.batch_norm(x, mean, var, w, b),
    "instance": lambda x, w, b, mean, var: F.instance_norm(x, mean, var, w, b),
    "layer": lambda x, w, b, *_: F.layer_norm(x, [CHANNELS], w, b),
    "group": lambda x, w, b, *_: F.group_norm(x, 3, w, b),
}


@cases(NORMS)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "strided"])
def test_norms(case, layout):
    check(with_gradients(case), *operands(layout=layout))


@pytest.mark.parametrize("dtype", OTHER_FLOATS, ids=str)
def test_dtypes(dtype):
    for name in ("softmax", "batch"):
        check(with_gradients(NORMS[name]), *operands(dtype=dtype))
    # Eager sums a layer norm's parameter gradients in their own dtype, and drifts over many rows.
    check(with_gradients(NORMS["layer"]), *operands((9, CHANNELS), dtype=dtype))


@pytest.mark.parametrize("name", ["batch", "layer", "group"])
def test_float_parameters_of_bfloat16_maps(name):
    check(NORMS[name], *operands(dtype=torch.bfloat16, parameters=torch.float32))


@pytest.mark.parametrize("name", ["batch", "layer"])
def test_several_threads(name):
    check(with_gradients(NORMS[name]), *operands((8, CHANNELS, 101, CHANNELS)))


def with_update_and_backward(x, w, b, mean, var):
    y, *saved, reserve = aten._batch_norm_with_update(x, w, b, mean, var, 0.1, 1e-5)
    wanted = [True, False, True]
    grads = aten.batch_norm_backward(y.exp(), x, w, mean, var, *saved, True, 1e-5, wanted, reserve)
    return y, saved, reserve, grads


@cases(
    {
        "legit": lambda *args: aten._native_batch_norm_legit(*args, True, 0.1, 1e-5),
        "legit_eval": lambda *args: aten._native_batch_norm_legit(*args, False, 0.1, 1e-5),
        "no_stats": lambda *args: aten._native_batch_norm_legit(*args[:3], True, 0.1, 1e-5),
        "no_training": lambda *args: aten._native_batch_norm_legit_no_training(*args, 0.1, 1e-5),
        "functional": lambda *args: aten._native_batch_norm_legit_functional(
            *args, True, 0.1, 1e-5
        ),
        "no_update": lambda *args: aten._batch_norm_no_update(*args, 0.1, 1e-5),
        "with_update": with_update_and_backward,
    }
)
def test_exported_batch_norms(case):
    check(torch.no_grad()(case), *operands(layout="channels_last"))


def test_batch_norm_into_given_tensors():
    @torch.no_grad()
    def norm(x, *rest):
        out = torch.empty_like(x), x.new_empty(CHANNELS), x.new_empty(CHANNELS)
        return torch.native_batch_norm(x, *rest, True, 0.1, 1e-5, out=out)

    check(norm, *operands(), generated=False)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("dim", "gain"), [(0, (19, 1, 1)), (2, (1, 1, 21))])
def test_weight_norm(dim, gain, dtype):
    norm = with_gradients(lambda v, g: torch._weight_norm(v, g, dim))
    check(norm, sample(19, 5, 21, dtype=dtype), sample(*gain, dtype=dtype))


@cases(
    {
        "statistics": lambda x: F.batch_norm(x, x[0, 0, :, 0], x[0, 0, :, 1]),
        "shape": lambda x: F.layer_norm(x, [5]),
        "groups": lambda x: F.group_norm(x, 4),
        "dim": lambda x: F.softmax(x, 4),
    }
)
def test_errors(case):
    check_raises(case, sample(*MAPS, grad=False))


@pytest.mark.parametrize("first", [0.0, 1e4, float("inf")])
def test_batch_statistics_survive_a_large_mean_and_a_first_sample_far_from_it(first):
    x = sample(8, 3, 20, 20) + 1e4
    x[0, :, 0, 0] = first
    _, mean, rstd = torch.native_batch_norm(x.double(), None, None, None, None, True, 0.1, 1e-5)
    with torch_wick.options(compile="always"):
        torch_wick.reset_metrics()
        got = torch.native_batch_norm(x.to("wick"), None, None, None, None, True, 0.1, 1e-5)
        torch.testing.assert_close(got[1].cpu(), mean.float())
        torch.testing.assert_close(got[2].cpu(), rstd.float(), equal_nan=True, atol=0, rtol=1e-6)
    assert_generated()
