"""Operators whose composite kernels read bytes directly. `make sweep-operators` looks for more."""

import pytest
import torch
import torchvision

pytestmark = [
    pytest.mark.usefixtures("always"),
    pytest.mark.filterwarnings("ignore:.*deprecated"),
]

needs_fbgemm = pytest.mark.skipif(
    "fbgemm" not in torch.backends.quantized.supported_engines, reason="PyTorch has no FBGEMM"
)


def int8_linear(x, weight):
    quantized, offsets, scale, zero = torch.fbgemm_linear_quantize_weight(weight)
    packed = torch.fbgemm_pack_quantized_matrix(quantized)
    return torch.fbgemm_linear_int8_weight_fp32_activation(
        x, quantized, packed, offsets, scale, zero, weight[0]
    )


def int8_cell(x, weight):
    quantized, offsets, scale, zero = torch.fbgemm_linear_quantize_weight(weight)
    packed = torch.fbgemm_pack_quantized_matrix(quantized)
    pairs = [each for each in (quantized, weight[0], packed, offsets, scale, zero) for _ in "ih"]
    return torch.quantized_rnn_tanh_cell(x, x, *pairs)


def half_linear(x, weight):
    return torch.fbgemm_linear_fp16_weight(x, torch.fbgemm_pack_gemm_matrix_fp16(weight), weight[0])


def sobol(x, _):
    state = torch.zeros(3, 30, dtype=torch.int64, device=x.device)
    torch._sobol_engine_initialize_state_(state, 3)
    quasi = state[:, 0] * 0
    torch._sobol_engine_ff_(quasi, 5, state + 0, 3, 0)
    return quasi, torch._sobol_engine_draw(quasi, 4, state + 0, 3, 5, torch.float32)


def sample_grid(x, weight):
    y = torch._grid_sampler_2d_cpu_fallback(x[None, None], weight.view(1, 4, 8, 2), 0, 0, False)
    return y, torch.autograd.grad(y.sum(), (x, weight))


def jpeg(x, _):
    encoded = torchvision.io.encode_jpeg((x[None].abs() * 30).byte())
    return torchvision.io.decode_image(encoded + 0)


CASES = {
    "qparams": lambda x, _: torch.choose_qparams_optimized(x.flatten(), 64, 200, 0.16, 4),
    "prune": lambda x, weight: torch._rowwise_prune(x, weight[0] > 0, torch.int32),
    "sobol": sobol,
    "kaiser": lambda x, _: torch.kaiser_window(9, True, 4.0, device=x.device),
    "jpeg": jpeg,
    "grid": sample_grid,
    "onednn": lambda x, weight: torch.mkldnn_convolution(
        x[None, None], weight[None, None, :3, :3], None, (0, 0), (1, 1), (1, 1), 1
    ),
}
FBGEMM_CASES = {
    "quantize": lambda _, weight: torch.fbgemm_linear_quantize_weight(weight),
    "int8": int8_linear,
    "cell": int8_cell,
    "half": half_linear,
}


@pytest.mark.parametrize(
    "name", [*CASES, *(pytest.param(name, marks=needs_fbgemm) for name in FBGEMM_CASES)]
)
def test_pending_operands_give_eagers_results(name):
    operands = [torch.randn(8, 8, requires_grad=True) for _ in range(2)]
    got, want = (
        (CASES | FBGEMM_CASES)[name](*(x.to(device) * 2 for x in operands))
        for device in ("wick", "cpu")
    )
    torch.testing.assert_close(got, want, check_device=False)
    got, want = (each[0] if isinstance(each, tuple) else each for each in (got, want))
    assert (got.device.type, got.requires_grad) == ("wick", want.requires_grad)


@pytest.mark.parametrize(("cell", "states"), [(torch.gru_cell, None), (torch.lstm_cell, 2)])
def test_a_cell_with_too_few_gates_is_refused(cell, states):
    x = torch.ones(2, 2, device="wick")
    with pytest.raises(RuntimeError, match="gates needs"):
        cell(x, [x] * states if states else x, x, x)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_stacking_into_a_tensor_adds_the_axis(dim):
    x, out = torch.arange(3.0), torch.empty(0, device="wick")
    torch._stack([x.to("wick")] * 2, dim, out=out)
    assert out.tolist() == torch.stack([x, x], dim).tolist()
