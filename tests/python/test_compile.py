"""torch.compile(backend="wick") gives eager's results on CPU tensors."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import processes
import torch_wick
from compiling import check_compiled, check_training, compiled
from oracle import assert_generated, assert_same, with_gradients
from samples import cases, sample


@pytest.fixture(autouse=True)
def forget_graphs():
    torch.compiler.reset()


def convolutional():
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1, bias=False),
        nn.BatchNorm2d(16),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(16, 8, 3),
        nn.SiLU(),
        nn.Upsample(scale_factor=2, mode="bilinear"),
        nn.Flatten(),
        nn.Linear(128, 5),
    )


def perceptron():
    return nn.Sequential(nn.Linear(24, 40), nn.GELU(), nn.Linear(40, 8))


@torch.no_grad()
def test_inference_is_one_program():
    check_compiled(convolutional().eval(), sample(2, 3, 8, 8, grad=False))
    assert torch_wick.metrics()["executions"] == 1


def test_training_is_one_program_each_way():
    check_training(convolutional(), sample(4, 3, 8, 8, grad=False))
    assert_generated()
    assert torch_wick.metrics()["executions"] == 4


def test_feature_maps_are_saved_channels_last():
    model, saved = nn.Sequential(*convolutional()[:5]), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        result = compiled(model)(sample(2, 3, 8, 8))
    maps = [tensor for tensor in saved if tensor.shape[:2] == (2, 16)]
    assert maps
    assert all(tensor.is_contiguous(memory_format=torch.channels_last) for tensor in maps)
    assert result.is_contiguous()


@cases(
    {
        "convolutional": lambda: (convolutional(), sample(4, 3, 8, 8)),
        "encoder": lambda: (nn.TransformerEncoderLayer(16, 2, 32, dropout=0.3), sample(5, 3, 16)),
    }
)
def test_exact_training_has_eagers_bits(case):
    check_training(*case(), exact=True)
    assert torch_wick.metrics()["kernel_launches"] > 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("dynamic", [False, True])
def test_exact_norms_have_eagers_bits(dtype, dynamic):
    def norms(x, weight, scale):
        shape = weight.shape
        return (
            F.rms_norm(x, shape, weight),
            F.layer_norm(x, shape, weight),
            F.group_norm(x, 2, scale),
        )

    arguments = [sample(*shape, dtype=dtype) for shape in [(6, 8, 131), (131,), (8,)]]
    settings = {"numerics": "exact", "dynamic": dynamic}
    check_compiled(norms, *arguments, generated=False, wrap=with_gradients, **settings)


def test_inputs_are_written_in_place():
    def update(x, y):
        x[1:, ::2].mul_(y[0, 0])
        y.add_(x.sum())
        return x * 2

    check_compiled(update, sample(4, 6, layout="strided", grad=False), sample(3, 2, grad=False))


def test_inputs_may_overlap():
    def update(x, y):
        x.add_(1)
        return x * y

    ours, theirs = torch.arange(12.0), torch.arange(12.0)
    assert_same(compiled(update)(ours[2:8], ours[5:11]), update(theirs[2:8], theirs[5:11]))
    assert_same(ours, theirs)
    assert_generated()


def test_outputs_alias_what_eagers_do():
    def views(x):
        y = x.t() + 1
        return x[1:], y, y[:, 2], x + 0

    whole = sample(9, 6, grad=False)
    x = whole[4:]
    rows, y, column, fresh = got = compiled(views)(x)
    assert_same(got, views(x))
    assert rows.data_ptr() == x[1:].data_ptr()
    assert column.data_ptr() == y[:, 2].data_ptr()
    assert fresh.data_ptr() != x.data_ptr()
    assert_generated()


def test_each_call_has_outputs_of_its_own():
    function = compiled(lambda x: (x + 1, torch.tensor([1.0, 2.0]), torch.zeros(2)))
    first = function(torch.zeros(2))
    for tensor in first:
        tensor.add_(5)
    assert [t.tolist() for t in function(torch.ones(2))] == [[2, 2], [1, 2], [0, 0]]
    assert [t.tolist() for t in first] == [[6, 6], [6, 7], [5, 5]]


@pytest.mark.parametrize("layout", ["channels_last", "strided"])
def test_output_strides(layout):
    def function(x, weight):
        return (
            F.conv2d(x, weight).relu(),
            x.transpose(1, 3) * 2,
            x.sum(1, keepdim=True).expand_as(x),
        )

    arguments = sample(2, 4, 5, 6, layout=layout), sample(8, 4, 3, 3)
    check_compiled(function, *arguments)


def test_slices_of_a_data_set_share_a_plan():
    data, function = sample(40, 8, grad=False), compiled(lambda x: x.softmax(1))
    for batch in data.split(4):
        assert_same(function(batch), batch.softmax(1))
    assert torch_wick.metrics()["plans"] == 1


def test_graph_breaks():
    def function(x):
        y = x.sin()
        return y * 2 if y.sum() > 0 else y.exp()

    check_compiled(function, sample(7, 5), wrap=with_gradients, fullgraph=False)


def test_dynamic_shapes_share_programs():
    model = perceptron()

    def function(x):
        return model(x).reshape(x.size(0) * 2, -1)[1:] / x.size(0), x.size(0) + 1

    ours = compiled(function, dynamic=True)
    for rows in (33, 35, 37, 39, 41, 33):
        x = sample(rows, 24)
        (got, number), (want, _) = ours(x), function(x)
        assert number == rows + 1
        assert_same(*[(y, torch.autograd.grad(y.sum(), x)) for y in (got, want)])
    assert_generated()
    assert torch_wick.metrics()["compiles"] <= 4


def test_dynamic_convolutional_training():
    check_training(convolutional(), sample(4, 3, 8, 8, grad=False), dynamic=True)
    assert torch_wick.metrics()["kernel_launches"] > 0


@torch.library.custom_op("wick_test::scale_and_count", mutates_args=["calls"])
def scale_and_count(x: torch.Tensor, calls: torch.Tensor) -> torch.Tensor:
    calls.add_(1)
    return torch.from_numpy(x.numpy() * 3)


scale_and_count.register_fake(lambda x, calls: torch.empty_like(x))


def test_custom_operators_get_cpu_tensors():
    def function(x, calls):
        return scale_and_count(x.exp(), calls).tanh()

    check_compiled(function, sample(9, grad=False), torch.zeros(1), generated=False)
    assert torch_wick.metrics()["executions"] == 2
    assert sum(torch_wick.metrics()["fallbacks"].values()) == 1


def test_shapes_that_depend_on_values():
    def function(x):
        return x[x.exp() > 1].sin() * x.max().item()

    ours = compiled(function)
    for _ in range(3):
        x = sample(30, grad=False)
        assert_same(ours(x), function(x))
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert torch_wick.metrics()["fallbacks"]


def _checkpointed(x):
    return checkpoint(lambda y: F.dropout(y.sin()).exp(), x, use_reentrant=False) * x


def _autocast(x):
    with torch.autocast("cpu"):
        return (x @ x.t()).softmax(1)


@cases(
    {
        "cond": lambda x: torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos(), (x + 1,)),
        "checkpoint": _checkpointed,
        "autocast": _autocast,
        "complex": lambda x: torch.fft.rfft(x * 2).conj().abs() + 1,
        "reinterpreted": lambda x: ((x * 2).detach().view(torch.int32) >> 23) * x,
        "empty": lambda x: torch.cat([x[:0] + 1, x]).exp(),
    }
)
def test_unusual_graphs(case):
    settings = {"generated": False, "wrap": with_gradients, "numerics": "exact"}
    check_compiled(case, sample(4, 6), **settings)
    assert torch_wick.metrics()["kernel_launches"] > 0


def test_more_geometries_than_a_graph_remembers():
    ours = compiled(lambda x: x * x.size(0), dynamic=True)
    for length in [*range(2, 80), 2, 79]:
        assert ours(torch.ones(length)).tolist() == [length] * length
    assert_generated()


def test_random_operators_follow_the_cpu_stream():
    def function(x):
        noisy = F.dropout(x, 0.3) + torch.randn_like(x) * torch.rand(5)
        return noisy[torch.randperm(4)], torch.randint(9, (3,)), x.sigmoid().bernoulli()

    def twice(function):
        return lambda x: (function(x), function(x), torch.rand(2))

    check_compiled(function, sample(4, 5), generated=False, wrap=twice, numerics="exact")
    assert torch_wick.metrics()["kernel_launches"] > 0


def test_dropout_does_not_cut_the_program():
    check_compiled(lambda x: F.dropout(F.dropout(x.exp()).sin()), sample(40), generated=False)
    assert torch_wick.metrics()["executions"] == 1
    assert torch_wick.metrics()["fallbacks"] == {}


@pytest.mark.parametrize("foreach", [False, True])
def test_optimizer_step(foreach):
    def train(model, wrap):
        optimizer = torch.optim.AdamW(model.parameters(), lr=0.01, foreach=foreach)
        step = wrap(optimizer.step)
        for _ in range(4):
            optimizer.zero_grad()
            model(torch.ones(3, 24)).square().sum().backward()
            torch_wick.reset_metrics()
            step()
        return list(model.parameters())

    model = perceptron()
    want = train(copy.deepcopy(model), lambda step: step)
    assert_same(train(model, lambda step: compiled(step, fullgraph=False)), want)
    assert_generated()
    assert torch_wick.metrics()["executions"] == 1
    assert torch_wick.metrics()["plans"] == 0


@torch.no_grad()
def test_a_changed_weight_is_seen():
    model, x = convolutional().eval(), sample(2, 3, 8, 8)
    ours = compiled(model)
    for _ in range(2):
        assert_same(ours(x), model(x))
        for tensor in (model[0].weight, model[1].running_var, model[-1].weight):
            tensor.detach().numpy()[:] *= 2
    assert_generated()
    assert torch_wick.metrics()["recipes_run"] == 0


@torch.no_grad()
def test_freeze_packs_each_models_weights_once():
    models = [perceptron(), perceptron()]
    forward = compiled(lambda model, x: model(x), freeze=True)
    for is_first in (True, False):
        torch_wick.reset_metrics()
        for model in models:
            x = sample(6, 24)
            assert_same(forward(model, x), model(x))
        assert (torch_wick.metrics()["recipes_run"] > 0) == is_first
        assert_generated()
    models[0].load_state_dict(models[1].state_dict())
    assert_same(forward(models[0], x), models[1](x))


def test_a_failed_call_raises_eagers_error_and_leaves_no_trace():
    def look_up(table, rows, calls):
        found = F.embedding(rows, table)
        calls.add_(1)
        return found * 2

    ours, table, calls = compiled(look_up), sample(6, 4, grad=False), torch.zeros(1)
    with pytest.raises(IndexError):
        ours(table, torch.tensor([1, 6]), calls)
    assert_same(ours(table, torch.tensor([1, 5]), calls), table[[1, 5]] * 2)
    assert calls.item() == 1


def test_threads_and_inference_mode():
    model = perceptron()
    ours, batches = torch.inference_mode()(compiled(model)), [sample(6, 24) for _ in range(20)]
    ours(batches[0])
    with ThreadPoolExecutor(3) as pool:
        assert_same(list(pool.map(ours, batches)), [model(x) for x in batches])
    assert_generated()


def test_options_at_the_call_apply_unless_overridden():
    x, follows, fixed = (
        sample(5, 7),
        compiled(lambda x: x.tanh()),
        compiled(torch.erf, numerics="fast"),
    )
    follows(x)
    with torch_wick.options(numerics="exact"):
        follows(x), fixed(x)
    assert torch_wick.metrics()["library_calls"] == {"aten::tanh": 1}
    torch_wick.reset_metrics()
    assert_same(compiled(torch.cos, compile="never")(x), x.cos(), exact=True)
    assert torch_wick.metrics()["kernel_launches"] == 0


def test_an_unknown_option_names_the_valid_ones():
    with pytest.raises(Exception, match=r"no option 'frozen'.*'freeze'"):
        compiled(torch.sin, frozen=True)(torch.ones(2))


def test_a_model_on_the_device(always):
    model, x = convolutional(), sample(4, 3, 8, 8)
    twin = copy.deepcopy(model).to("wick")
    got = with_gradients(compiled(twin))(x.detach().to("wick").requires_grad_())
    assert_same(got, with_gradients(model)(x))
    assert_generated()


def test_inductor_on_the_device_names_this_backend():
    with pytest.raises(Exception, match='backend="wick"'):
        torch.compile(lambda x: x.sin() + 1)(torch.ones(3, device="wick"))


def test_the_backend_alone_needs_no_device_and_no_toolchain(tmp_path):
    code = """
        import sys, torch
        from wick_backend.backend import wick

        before = torch.accelerator.current_accelerator()
        model = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.Dropout(), torch.nn.ELU())
        x = torch.randn(2, 3, 8, 8)
        torch.compile(model, backend=wick)(x).sum().backward()
        counters, _, _, fallbacks = torch.ops.wick.metrics()
        assert counters["kernels_compiled"] > 0 and not fallbacks, fallbacks

        layer, rows = torch.nn.Linear(64, 64), torch.randn(4, 64)
        frozen = torch.compile(layer, backend=wick, options={"freeze": True})
        optimizer = torch.optim.Adam(layer.parameters(), lr=0.1, fused=True)
        for _ in range(3):
            torch.testing.assert_close(frozen(rows), layer(rows))
            frozen(rows).sum().backward()
            optimizer.step()
        assert torch.ops.wick.metrics()[0]["recipes_run"] > 0
        assert "torch_wick" not in sys.modules and not hasattr(torch, "wick")
        assert torch.accelerator.current_accelerator() == before
        assert torch.autograd.is_multithreading_enabled()

        import torch_wick

        want = model.eval()(x)
        with torch_wick.options(compile="always"):
            torch.testing.assert_close(model.to("wick")(x.to("wick")).cpu(), want)
    """
    processes.run(code, PATH=tmp_path, WICK_CACHE_DIR=tmp_path)
