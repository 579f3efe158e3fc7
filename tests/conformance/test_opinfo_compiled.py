"""PyTorch's OpInfo database, under torch.compile against CPU eager."""

import itertools

import pytest
import torch
from torch.testing._internal import common_methods_invocations
from torch.utils._pytree import tree_map_only

from compiling import compiled
from judge import gradients, is_dense, tensors_in
from oracle import assert_same, moved
from test_opinfo import INFOS, arguments_of

CASES = {
    name: info
    for name, info in INFOS.items()
    if torch.float32 in info.supported_dtypes("cpu") and not name.startswith("jiterator")
}
# When traced, their gradients have other bits or strides, or lack a check, whatever the backend.
OTHER_GRADIENT_WHEN_TRACED = {
    *("cholesky_inverse", "linalg.eig", "linalg.householder_product", "lu", "prod", "svd"),
    *("bfloat16", "cdouble", "cfloat", "chalf", "double", "float", "half", "to"),
    *("cat", "ormqr", "rot90"),
}


def outcome(function, arguments):
    args, kwargs = arguments = moved(arguments, "cpu")
    torch.manual_seed(0)
    results = function(*args, **kwargs)
    return tensors_in(results), gradients(results, arguments) if is_dense(results) else ()


@pytest.fixture(autouse=True)
def plain_random_operators(monkeypatch):
    """OpInfo calls them inside a block that saves the seed, which Dynamo cannot trace."""
    monkeypatch.setattr(
        common_methods_invocations, "wrapper_set_seed", lambda op, *args, **kw: op(*args, **kw)
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.cases(CASES, one_in=lambda _: 25)
def test_samples(case, share):
    def call(*args, **kwargs):
        return case.op(*args, **kwargs)

    is_retraced = case.full_name in OTHER_GRADIENT_WHEN_TRACED
    reference = torch.compile(call, backend="aot_eager") if is_retraced else call
    differentiable = case.supports_autograd and torch.float32 in case.supported_backward_dtypes(
        "cpu"
    )
    samples = share.of(case.sample_inputs("cpu", torch.float32, differentiable))
    for (_, sample), numerics in zip(samples, itertools.cycle(["exact", "fast"])):
        arguments = arguments_of(sample)
        torch.compiler.reset()
        ours = compiled(call, fullgraph=False, numerics=numerics)
        try:
            if not is_dense(arguments) or not is_dense(want := outcome(reference, arguments)):
                continue
        except RuntimeError as error:
            with pytest.raises(type(error)):
                outcome(ours, arguments)
            continue
        got = outcome(ours, arguments)
        if case.has_nondeterministic_output:
            got, want = tree_map_only(torch.Tensor, lambda t: (t.dtype, *t.shape), (got, want))
        assert_same(got, want, exact=numerics == "exact", inputs=arguments)
