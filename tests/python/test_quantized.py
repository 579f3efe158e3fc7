"""Models that torchao has quantized, and `torch_wick.quantize`."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchao import quantization as ao

import torch_wick
from oracle import assert_generated, assert_same, check

pytestmark = pytest.mark.filterwarnings("ignore:wick. quantize left")

SCHEMES = {
    "int8": ao.Int8DynamicActivationInt8WeightConfig(set_inductor_config=False),
    "int8 weights": ao.Int8WeightOnlyConfig(set_inductor_config=False),
    "int4": ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32)),
    "int4 weights": ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(64)),
}


@pytest.fixture(autouse=True)
def inference(always):
    with torch.no_grad():
        yield


@pytest.fixture
def products(tmp_path, monkeypatch):
    """A function that tells, for each product compiled so far, whether it has narrow operands."""
    monkeypatch.setenv("WICK_DUMP", str(tmp_path))

    def are_narrow():
        graphs = (path.read_text() for path in tmp_path.glob("*/*-pack_contractions.txt"))
        lines = [line for graph in graphs for line in graph.splitlines() if "= contract" in line]
        return [": i32[" in line or "nibbles" in line for line in lines]

    return are_narrow


def on_device(model, *inputs):
    placed, inputs = copy.deepcopy(model).to("wick"), [x.to("wick") for x in inputs]
    torch_wick.sync()
    torch_wick.reset_metrics()
    return placed(*inputs).cpu()


def compiled(model, *inputs):
    torch.compiler.reset()
    torch_wick.reset_metrics()
    return torch.compile(model, backend="wick", options={"freeze": True})(*inputs)


def network():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 12, 3, 2, 1), nn.Conv2d(12, 12, 3, 1, 1, groups=12), nn.Conv2d(12, 6, 1)),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(6, 5)),
    ).eval()


def octets(*shape, dtype=torch.int8):
    limits = torch.iinfo(dtype)
    return torch.randint(limits.min, limits.max + 1, shape, dtype=dtype)


@pytest.mark.parametrize("run", [on_device, compiled])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_torchaos_tensors_run_in_one_piece(scheme, run, products):
    layer, x = nn.Sequential(nn.Linear(128, 45)), torch.randn(2, 7, 128)
    ao.quantize_(layer, SCHEMES[scheme])
    assert_same(run(layer, x), layer(x))
    assert_generated()
    assert torch_wick.metrics()["executions"] == 1
    assert products() == [scheme != "int8 weights"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_layer_is_one_call_that_pytorchs_kernels_can_run_too(scheme, dtype):
    layer, x = nn.Sequential(nn.Linear(128, 45)).to(dtype), torch.randn(7, 128).to(dtype)
    x[1], x[2], x[3, 0] = 0, x[2].abs(), torch.nan
    ao.quantize_(layer, SCHEMES[scheme])
    assert_same(on_device(layer, x), layer(x))
    with torch_wick.options(compile="auto"):
        assert_same(on_device(layer, x[:5]), layer(x[:5]))
    assert torch_wick.metrics()["library_calls"].keys() <= {"wick::quantized_linear"}


@pytest.mark.parametrize(
    "config",
    [
        ao.Int8DynamicActivationInt8WeightConfig(
            set_inductor_config=False, granularity=ao.PerTensor()
        ),
        ao.Int8DynamicActivationInt8WeightConfig(
            set_inductor_config=False, act_mapping_type=ao.MappingType.ASYMMETRIC
        ),
        ao.Int8WeightOnlyConfig(set_inductor_config=False, granularity=ao.PerGroup(32)),
        ao.IntxWeightOnlyConfig(torch.int4, ao.PerAxis(0)),
        ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32), ao.MappingType.ASYMMETRIC),
    ],
)
def test_torchaos_other_schemes(config):
    layer, x = nn.Sequential(nn.Linear(64, 20)), torch.randn(3, 64)
    ao.quantize_(layer, config)
    for _ in range(2):
        assert_same(on_device(layer, x), layer(x))
    assert_generated()


@pytest.mark.parametrize(("columns", "dtype"), [(80, torch.float32), (128, torch.bfloat16)])
def test_pytorchs_packed_int4_product(columns, dtype, products):
    nibbles = torch.randint(16, (columns, 192), dtype=torch.int32)
    packed = torch._convert_weight_to_int4pack_for_cpu(nibbles, 1)
    x, table = torch.randn(5, 192).to(dtype), torch.randn(3, columns, 2).to(dtype)
    is_known = torch.backends.cpu.get_cpu_capability().startswith("AVX")
    check(torch._weight_int4pack_mm_for_cpu, x, packed, 64, table, generated=is_known)
    assert any(products()) == is_known


@pytest.mark.parametrize("run", [on_device, compiled])
def test_a_calibrated_network_runs_on_integers(run, products):
    images = torch.randn(2, 3, 12, 10)
    model = torch_wick.quantize(network(), "int8", [images])
    assert_same(run(model, images), model(images))
    assert_generated()
    assert products() == [True] * 4


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8])
def test_int_mm_is_exact(dtype):
    a, b = octets(19, 301, dtype=dtype), octets(33, 301).t()
    assert torch.equal(torch._int_mm(a.to("wick"), b.to("wick")).cpu(), a.int() @ b.int())
    assert_generated()


def test_changed_weights_are_packed_again():
    a, b = octets(5, 16), octets(16, 9)
    placed = b.to("wick")
    for _ in range(2):
        assert torch.equal(torch._int_mm(a.to("wick"), placed).cpu(), a.int() @ b.int())
        b = octets(16, 9)
        placed.copy_(b)


def dequantized_convolution(x, zero, weight, weight_zero):
    return F.conv2d((x.float() - zero) * 0.1, (weight.float() - weight_zero) * 0.2, padding=1)


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize(("zero", "weight_zero"), [(300, 0), (5, 3)])
def test_unusual_zero_points_get_a_program_that_assumes_nothing(zero, weight_zero, compiles):
    # Each case has a rank of its own, and so its own structure.
    rank = 3 + (zero == 300)
    operands = octets(*[1] * (rank - 3), 4, 5, 5, dtype=torch.uint8), zero, octets(6, 4, 3, 3)
    operands += (torch.full((6, 1, 1, 1), weight_zero),)
    want = dequantized_convolution(*operands)
    torch.compiler.reset()
    function = torch.compile(dequantized_convolution, backend="wick") if compiles else None
    placed = [x.to("wick") if isinstance(x, torch.Tensor) else x for x in operands]
    for _ in range(2):
        torch_wick.reset_metrics()
        assert_same(function(*operands) if function else dequantized_convolution(*placed), want)
    assert_generated()


def test_a_fractional_zero_point_stays_in_float(products):
    x, weight = octets(1, 4, 5, 5, dtype=torch.uint8), octets(6, 4, 3, 3)
    check(dequantized_convolution, x, 127.5, weight, torch.zeros(1, dtype=torch.int8))
    assert not any(products())


def test_weights_of_more_than_four_bits_in_groups():
    layer, x = nn.Sequential(nn.Linear(64, 20)), torch.randn(3, 64)
    ao.quantize_(layer, ao.IntxWeightOnlyConfig(torch.int8, ao.PerGroup(32)))
    for _ in range(2):
        assert_same(on_device(layer, x), layer(x))
    assert_generated()


def test_pt2es_operators_leave_other_calls_to_pytorch():
    ops, x = torch.ops.quantized_decomposed, torch.randn(4, 6)
    check(lambda x: ops.quantize_per_tensor(x, 0.01, 3, -999, 999, torch.int16), x)
    arguments = octets(4, 6), torch.rand(6), torch.zeros(6, dtype=torch.int64)
    check(lambda *each: ops.dequantize_per_channel(*each, 1, -128, 127, torch.int8), *arguments)
    with pytest.raises(AssertionError, match="quant_max out of bounds"):
        ops.quantize_per_tensor(x.to("wick"), 0.1, 0, 0, 256, torch.uint8)


def test_profile_gives_the_rate_of_an_integer_kernel():
    a, b = octets(64, 256).to("wick"), octets(256, 64).to("wick")
    with torch_wick.profile() as report:
        torch._int_mm(a, b).cpu()
    operations = sum(each.gflops * each.seconds for each in report.kernels if each.gflops)
    assert operations * 1e9 == pytest.approx(2 * 64 * 256 * 64)


def perceptron():
    return nn.Sequential(nn.Linear(64, 40), nn.GELU(), nn.Linear(40, 8))


@pytest.mark.parametrize(
    ("make", "weights", "shape", "error"),
    [
        (perceptron, "int8", (9, 64), 0.03),
        (perceptron, "int4", (9, 64), 0.15),
        (network, "int8", (1, 3, 12, 12), 0.03),
    ],
)
def test_quantize_is_near_and_goes_through_a_state_dict(make, weights, shape, error):
    def quantized(model, spread):
        return torch_wick.quantize(model, weights, [spread * x] if make is network else None)

    x, original = torch.randn(shape), make()
    want = original(x)
    model = quantized(original.to("wick"), 1)
    got = model(x.to("wick")).cpu()
    assert 0 < (got - want).norm() / want.norm() < error
    assert_same(original(x.to("wick")), want)

    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    other = quantized(make(), 5)
    other.load_state_dict(torch.load(file, map_location="cpu"))
    assert torch.equal(on_device(other.eval(), x), got)


def test_a_calibrated_model_takes_other_sizes_and_keeps_no_float_weights():
    model = torch_wick.quantize(network(), "int8", iter([(torch.randn(1, 3, 16, 16),)]))
    assert on_device(model, torch.randn(5, 3, 20, 24)).shape == (5, 5)
    assert all(each.dtype == torch.int8 for each in model.state_dict().values() if each.dim() == 4)


def test_quantize_says_what_it_left_and_why():
    layers = (
        nn.Embedding(9, 8),
        nn.Conv2d(3, 4, 3),
        nn.LSTM(4, 4),
        nn.Linear(20, 4),
        nn.LayerNorm(4),
    )
    with pytest.warns(UserWarning, match="quantize left") as caught:
        torch_wick.quantize(nn.ModuleList([*layers, nn.Linear(32, 4)]), "int4")
    assert str(caught.pop(UserWarning).message).splitlines()[1:] == [
        "  in int8, as their inputs are no multiple of 32: 3",
        "  in float, as a lookup reads too little to gain: 0",
        '  in float, as convolutions need "int8" and calibration: 1',
        "  in float, as torchao has no scheme for LSTM: 2",
    ]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("int2",), "must be 'int8' or 'int4'"),
        (("int8", []), "has no batches"),
        (("int8", [(torch.randn(2, 3, 8, 8), torch.zeros(2))]), "with no labels"),
    ],
)
def test_quantize_names_what_is_wrong(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        torch_wick.quantize(network(), *arguments)


@pytest.mark.parametrize("rows", [3, 300])
def test_bfloat16_layers_and_their_gradients(rows):
    def step(x, weight, kernel):
        with torch.enable_grad():
            y = F.linear(x.requires_grad_(), weight.requires_grad_())
            slopes = torch.autograd.grad(y, (x, weight), y)
        return y, slopes, F.conv1d(y.detach().t()[None], kernel, padding=1)

    shapes = (rows, 37), (21, 37), (10, 21, 2)
    check(step, *(torch.randn(shape).bfloat16() for shape in shapes))
