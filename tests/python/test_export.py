"""`torch_wick.export` and `torch_wick.load`, with static shapes."""

import collections
import copy
import dataclasses
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import processes
import torch_wick
from exporting import ISA, Function, assert_agrees, convolutional, encoder
from places import here
from report import distance

Pair = collections.namedtuple("Pair", ["low", "high"])


@dataclasses.dataclass
class Scores:
    best: torch.Tensor
    rest: torch.Tensor | None = None


torch.export.register_dataclass(Scores)


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.arange(12.0).view(4, 3))
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))

    def forward(self, x, place, look):
        self.calls += 1
        self.rows[place] += x
        return self.rows[look] * self.calls


def test_a_convolutional_network_runs_with_each_code_that_the_processor_has(exports):
    model = convolutional()
    path = exports.write(model, torch.randn(2, 3, 40, 40), isa=None)
    usable = ["avx512"] * torch.cpu._is_avx512_supported()
    usable += ["avx2"] * torch.cpu._is_avx2_supported() + ["sse2"]
    assert torch_wick.load(path).isa == os.environ.get("WICK_ISA", usable[0])
    for isa in usable:
        loaded = torch_wick.load(path, isa=isa)
        assert loaded.isa == isa
        assert_agrees(loaded, model, torch.randn(2, 3, 40, 40))
    with pytest.raises(RuntimeError, match="has code for avx512, avx2, sse2, and not for 'neon'"):
        torch_wick.load(path, isa="neon")


def test_a_transformer(exports):
    model = encoder()
    assert_agrees(
        exports.load(model, torch.randint(50, (3, 17))), model, torch.randint(50, (3, 17))
    )


def test_running_a_file_compiles_nothing_and_uses_no_device(exports):
    loaded = exports.load(nn.Linear(8, 4), torch.randn(3, 8))
    torch_wick.reset_metrics()
    before = torch_wick.metrics()
    assert loaded(torch.randn(3, 8)).shape == (3, 4)
    assert torch_wick.metrics() == before


def test_arguments_and_results_nest_as_they_did(exports):
    def model(x, extra, *, scale, power):
        total = (x + extra["bias"][0] * extra["bias"][1]) ** power * scale
        return {"pair": Pair(*total.aminmax()), "all": [total, None, 3], "s": Scores(total[0])}

    def arguments():
        extra = {"bias": [torch.randn(4), torch.randn(3, 1)]}
        return (torch.randn(3, 4), extra), {"scale": torch.randn(()), "power": 2}

    args, kwargs = arguments()
    loaded = exports.load(model, *args, kwargs=kwargs)
    args, kwargs = arguments()
    got, want = loaded(*args, **kwargs), model(*args, **kwargs)
    assert list(got) == ["pair", "all", "s"]
    assert got["all"][1:] == [None, 3]
    torch.testing.assert_close(got["pair"]._asdict(), want["pair"]._asdict())
    torch.testing.assert_close(got["all"][0], want["all"][0])
    assert isinstance(got["s"], Scores)
    torch.testing.assert_close(vars(got["s"]), vars(want["s"]))
    by_name = loaded(extra=args[1], x=args[0], **kwargs)
    assert torch.equal(by_name["all"][0], got["all"][0])

    with pytest.raises(ValueError, match="exported for power=2 alone"):
        loaded(*args, scale=kwargs["scale"], power=3)
    with pytest.raises(TypeError, match=r"takes \(x, extra, scale, power\)"):
        loaded(*args)
    with pytest.raises(TypeError, match=r"'extra' must have the keys \['bias'\]"):
        loaded(args[0], {"base": 1}, **kwargs)
    with pytest.raises(TypeError, match="'scale' must be a tensor, not float"):
        loaded(*args, scale=1.0, power=2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x,
        lambda x: (x.t(), x[1], x[1]),
        lambda x: (x.new_ones(3), torch.tensor([1, 2]), x[:0]),
        lambda x: x.mul_(2).sum(0),
        lambda x: (x[1].add_(1), x + 1),
        lambda x: (x.double().fmod(0.3), x.half(), x.bfloat16(), x > 0, (9 * x).round().char()),
        lambda x: (*x.sort(), *x.topk(2), x.cumsum(1), x.argmax()),
        lambda x: F.interpolate(x[None, None], scale_factor=1.5, mode="bilinear"),
        lambda x: x.to("cpu", torch.float64) + torch.arange(5, device=x.device),
    ],
)
def test_results_of_every_kind(exports, function):
    assert_agrees(exports.load(function, torch.randn(4, 5)), function, torch.randn(4, 5))


def test_an_input_may_have_any_strides_and_the_example_may_repeat_one(exports):
    x = torch.randn(6, 6)
    loaded = exports.load(lambda a, b: a - 2 * b, x, x)
    a, b = torch.randn(6, 13)[:, 1::2], torch.randn(6).expand(6, 6)
    torch.testing.assert_close(loaded(a, b), a - 2 * b)


def test_regions_of_autocast_and_no_grad(exports):
    class Mixed(nn.Linear):
        def forward(self, x):
            with torch.no_grad(), torch.autocast("cpu"):
                return super().forward(x)

    model, x = Mixed(32, 8), torch.randn(4, 32)
    got = exports.load(model, x)(x)
    assert got.dtype == torch.bfloat16
    assert distance(got, model(x)) < 1e-2


def test_a_model_on_the_device_is_exported_too(exports):
    model, x = nn.Linear(8, 4), torch.randn(3, 8)
    assert_agrees(exports.load(copy.deepcopy(model).to("wick"), x), model, x)


def test_a_wrong_tensor_names_what_was_expected(exports):
    loaded = exports.load(nn.Linear(8, 4), torch.randn(3, 8))
    for tensor, message in (
        (torch.randn(3, 8).double(), r"'input' must be float32\[3, 8\], not float64\[3, 8\]"),
        (torch.randn(8), r"'input' must be float32\[3, 8\], not float32\[8\]"),
        (torch.randn(4, 8), "axis 0 of input 'input' must be 3, not 4"),
        (torch.randn(3, 8).cfloat(), r"must be float32\[3, 8\].*not torch.complex64"),
        (torch.randn(3, 8).to("wick"), "on the CPU"),
    ):
        with pytest.raises(ValueError, match=message):
            loaded(tensor)


def test_state_lives_in_a_session(exports):
    model = Counter()
    step = torch.ones(1, 3), torch.tensor([1]), torch.tensor([1, 2])
    first = exports.load(model, *step)
    assert model.calls == 0
    assert torch.equal(model.rows, Counter().rows)
    for _ in range(3):
        assert_agrees(first, model, *step)
    assert_agrees(first.session(), Counter(), *step)
    assert_agrees(first, model, *step)
    first.reset()
    assert_agrees(first, Counter(), *step)


def test_exporting_leaves_a_buffer_that_the_model_replaces(exports):
    class Total(Counter):
        def forward(self, x):
            self.rows = self.rows + x
            return self.rows

    model, x = Total(), torch.ones(3)
    loaded = exports.load(model, x)
    for _ in range(2):
        assert_agrees(loaded, model, x)


def test_an_encoder_that_has_a_fast_path_in_eager(exports):
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 32, batch_first=True), 1).eval()
    x, padding = torch.randn(2, 5, 16), torch.arange(5) >= torch.tensor([[5], [2]])
    got = exports.load(model, x, kwargs={"src_key_padding_mask": padding})(
        x, src_key_padding_mask=padding
    )
    assert distance(got[~padding], model(x, src_key_padding_mask=padding).detach()[~padding]) < 1e-5


@pytest.mark.parametrize(("place", "look"), [(4, 0), (1, -5), (1, 2**40)])
def test_a_bad_index_is_an_error_that_leaves_the_state_alone(exports, place, look):
    model = Counter()
    step = torch.ones(1, 3), torch.tensor([1]), torch.tensor([1])
    loaded = exports.load(model, *step)
    assert_agrees(loaded, model, *step)
    with pytest.raises(IndexError, match=r"out of range for .*index"):
        loaded(step[0], torch.tensor([place]), torch.tensor([look]))
    assert_agrees(loaded, model, *step)


def test_threads_share_a_model(exports):
    model = encoder()
    loaded = exports.load(model, torch.randint(50, (3, 17)))
    batches = [torch.randint(50, (3, 17)) for _ in range(64)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(loaded, batches))
    for batch, result in zip(batches, results, strict=True):
        assert torch.equal(result, loaded(batch))
    assert_agrees(loaded, model, batches[0])


def test_a_forked_child_can_run_its_parents_model(exports):
    path = exports.write(nn.Linear(512, 512), torch.randn(256, 512))
    printed, _ = processes.run(f"""
        import os, signal, torch, torch_wick
        torch.set_num_threads(2)
        model, x = torch_wick.load("{path}"), torch.ones(256, 512)
        before = model(x).numpy()
        if (child := os.fork()) == 0:
            signal.alarm(30)
            same = (model(x).numpy() == before).all()
            del model
            os._exit(0 if same else 1)
        print(os.waitpid(child, 0)[1])
    """)
    assert printed == "0"


def test_every_operator_that_needs_pytorch_is_named_with_its_line(exports):
    def forward(x):
        y = torch.linalg.inv(x) + torch.rand_like(x)
        z = torch.fft.fft(y).real
        return z[z > 0].sum()

    lines = [f"{__file__}:{here()[1] + offset}:" for offset in (-4, -3, -2)]
    with pytest.raises(torch_wick.ExportError) as caught:
        exports.write(forward, torch.randn(4, 4))
    for name, line in (("linalg_inv", 0), ("rand_like", 0), ("fft", 1), ("index", 2)):
        assert any(name in row and lines[line] in row for row in str(caught.value).splitlines())
    assert list(exports.folder.iterdir()) == []
    assert (torch.ones(2, device="wick") + 1).sum().item() == 4


def test_dropout_in_training_gets_advice(exports):
    with pytest.raises(torch_wick.ExportError, match=r"dropout.*model\.eval\(\)"):
        exports.write(nn.Dropout(), torch.randn(4))


def test_a_file_that_disagrees_with_eager_does_not_replace_the_old_one(exports):
    path = exports.write(lambda x: x + 1, torch.ones(3))
    before = path.read_bytes()
    model = Function(lambda x: x + (1 if torch.compiler.is_exporting() else 2))
    with pytest.raises(torch_wick.ExportError, match="from eager's"):
        torch_wick.export(model, (torch.ones(3),), path, isa=[ISA])
    assert list(exports.folder.iterdir()) == [path]
    assert path.read_bytes() == before


def test_a_full_disk_leaves_no_file(tmp_path):
    printed, _ = processes.run(f"""
        import resource, torch, torch_wick
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        model, x = torch.nn.Linear(512, 512), torch.ones(2, 512)
        try:
            torch_wick.export(model, (x,), "{tmp_path}/m", isa=["{ISA}"])
        except OSError as error:
            print(error.strerror)
    """)
    assert printed == "File too large"
    assert list(tmp_path.iterdir()) == []


def test_a_loaded_model_outlives_its_files_replacement(exports):
    x, path = torch.ones(3), exports.folder / "a \udcff ü.wick"
    torch_wick.export(Function(lambda x: x + 1), (x,), path, isa=[ISA])
    old = torch_wick.load(path)
    torch_wick.export(Function(lambda x: x + 2), (x,), path, isa=[ISA])
    assert (old(x).tolist(), torch_wick.load(path)(x).tolist()) == ([2] * 3, [3] * 3)
    with pytest.raises(TypeError, match="cannot be copied"):
        pickle.dumps(old)


def test_bad_arguments_to_export(tmp_path):
    model, x, path = nn.Linear(2, 2), torch.ones(2), tmp_path / "m.wick"
    for error, message, arguments, settings in (
        (TypeError, "takes a module", (torch.sin, (x,), path), {}),
        (TypeError, "must be a tuple", (model, x, path), {}),
        (TypeError, "dense CPU tensors", (model, (x.to("wick"),), path), {}),
        (RuntimeError, "unknown instruction set 'arm'", (model, (x,), path), {"isa": ["arm"]}),
        (ValueError, "at least one", (model, (x,), path), {"isa": []}),
        (FileNotFoundError, "does not exist", (model, (x,), path / "m.wick"), {}),
        (IsADirectoryError, "not a regular file", (model, (x,), tmp_path), {}),
    ):
        with pytest.raises(error, match=message):
            torch_wick.export(*arguments, **settings)
    assert list(tmp_path.iterdir()) == []


def test_the_same_model_gives_the_same_bytes(exports):
    model, x = convolutional(), torch.randn(1, 3, 20, 20)
    assert exports.write(model, x).read_bytes() == exports.write(model, x).read_bytes()


@pytest.mark.parametrize(("weights", "bits"), [(None, 32), ("int8", 8), ("int4", 5)])
def test_a_file_has_one_small_copy_of_the_weights_for_all_its_codes(exports, weights, bits):
    model = nn.Sequential(nn.Linear(1024, 2048), nn.GELU(), nn.Linear(2048, 1024)).eval()
    model = torch_wick.quantize(model, weights) if weights else model
    path = exports.write(model, torch.randn(8, 1024), isa=None)
    assert path.stat().st_size < 2 * 1024 * 2048 * bits / 8 + 300_000
    x = torch.randn(8, 1024)
    with torch.no_grad():
        assert distance(torch_wick.load(path)(x), model(x)) < (2e-3 if weights else 1e-5)


@pytest.mark.filterwarnings("ignore:wick. quantize left")
def test_a_calibrated_network(exports):
    x = torch.randn(4, 3, 40, 40)
    model = torch_wick.quantize(convolutional(), "int8", calibration=[x])
    with torch.no_grad():
        assert distance(exports.load(model, x)(x), model(x)) < 2e-2
