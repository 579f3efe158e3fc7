"""The functions in cases/ give eager's result or eager's exception under torch.compile."""

import pytest
import torch

import torch_wick
from compiling import compiled
from oracle import assert_same
from test_cases import CASES

# With any backend, these never arrive as eager runs them.
NOT_CAPTURED = {
    "case_as_strided_inherits_offset",  # AOTAutograd refuses a write through such a view.
    "case_encoder_fast_path_with_padding",  # The encoder takes its other path under Dynamo.
    "case_equal_scalars_do_not_share",  # Dynamo finds no graph in it.
    # These call torch.compile themselves.
    "case_compiled_checkpoint_replays_dropout",
    "case_freeze_spares_plain_attributes",
    "case_vectorized_jacobian_of_compiled",
}
# Dynamo traces Adam in its capturable form, which rounds otherwise. With no backend at all, that
# gives the bits to match.
REWRITTEN = {"case_adam_with_tensor_betas"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("numerics", ["fast", "exact"])
@pytest.mark.parametrize("name", sorted(CASES.keys() - NOT_CAPTURED))
@torch._dynamo.config.patch(trace_autograd_ops=True)
def test_case(name, numerics):
    torch.compiler.reset()
    ours = compiled(CASES[name], fullgraph=False, numerics=numerics)
    is_rewritten = name in REWRITTEN and numerics == "exact"
    reference = torch.compile(CASES[name], backend="eager") if is_rewritten else CASES[name]
    try:
        want = reference("cpu")
    except (RuntimeError, IndexError) as error:
        with pytest.raises(type(error)):
            ours("cpu")
    else:
        assert_same(ours("cpu"), want, exact=numerics == "exact")
        assert torch_wick.metrics()["executions"] > 0
