"""A program that never uses the device behaves as if wick had not been imported."""

import pickle
import sys
import warnings
from dataclasses import dataclass

import pytest
import torch
from torch import Tensor, nn
from torch.optim import _functional
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

import processes
from torch_wick import _registration

WRAPPED = {
    "numpy": lambda: Tensor.numpy,
    "const_data_ptr": lambda: getattr(Tensor, "const_data_ptr", None),
    "dlpack": lambda: Tensor.__dlpack__,
    "dlpack_device": lambda: Tensor.__dlpack_device__,
    "to_dlpack": lambda: torch.to_dlpack,
    "utils.to_dlpack": lambda: torch.utils.dlpack.to_dlpack,
    "share_memory_": lambda: torch.UntypedStorage.share_memory_,
    "is_shared": lambda: torch.UntypedStorage.is_shared,
    "load_state_dict": lambda: nn.Module.load_state_dict,
    "adam": lambda: sys.modules["torch.optim.adam"].adam,
    "functional adam": lambda: _functional.adam,
    "sgd": lambda: _functional.sgd,
    "default form": lambda: sys.modules["torch.optim.sgd"]._default_to_fused_or_foreach,
    "backends": lambda: torch.distributed.BackendConfig.__init__,
    "profile": lambda: torch.autograd.profiler.profile.__init__,
}


@pytest.mark.parametrize("name", WRAPPED)
def test_a_wrapped_function_pickles_with_no_word_of_wick(name):
    function = WRAPPED[name]()
    pickled = pickle.dumps(function)
    assert pickle.loads(pickled) is function
    assert b"wick" not in pickled


def test_a_bound_method_pickles():
    assert pickle.loads(pickle.dumps(torch.ones(2).numpy))().tolist() == [1, 1]


def test_torchscript_compiles_a_wrapped_optimizer():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # TorchScript is deprecated.
        scripted = torch.jit._script.script(_functional.sgd)
    parameter = torch.ones(2)
    settings = {"weight_decay": 0.0, "momentum": 0.0, "lr": 0.5, "dampening": 0.0}
    scripted([parameter], [torch.ones(2)], [None], nesterov=False, maximize=False, **settings)
    assert parameter.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("export", [lambda x: x.numpy(), lambda x: Tensor.numpy(x)])
def test_dynamo_traces_numpy_without_a_break(export):
    compiled = torch.compile(lambda x: export(x + 1) * 2, backend="eager", fullgraph=True)
    assert compiled(torch.ones(2)).tolist() == [4, 4]


class Functions(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.seen.append(function)
        return function(*args, **(kwargs or {}))


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.seen.append(operator)
        return operator(*args, **(kwargs or {}))


def test_a_mode_sees_one_call_that_equals_the_original():
    x = torch.ones(2)
    with Functions() as mode:
        x.numpy()
    assert mode.seen == [Tensor.numpy]
    assert mode.seen[0] in {torch._C.TensorBase.numpy: "a table from before the import"}


@pytest.mark.parametrize("watcher", [Functions, Operators])
def test_a_step_on_the_cpu_calls_nothing_of_wicks(watcher):
    model = nn.Linear(2, 2)
    model(torch.ones(2)).sum().backward()
    with watcher() as mode:
        torch.optim.Adam(model.parameters()).step()
        model.load_state_dict(model.state_dict())
    assert mode.seen
    assert not [each for each in mode.seen if "wick" in str(each)]


def test_a_module_that_does_not_hash_loads_its_state():
    @dataclass
    class Scale(nn.Module):
        def __post_init__(self):
            super().__init__()
            self.factor = nn.Parameter(torch.ones(1))

    module = Scale()
    module.load_state_dict({"factor": torch.full((1,), 3.0)})
    assert module.factor.item() == 3


def test_names_that_were_imported_before_wick_serve_the_device(tmp_path):
    printed, _ = processes.run(f"""
        import importlib.util, sys, torch
        from safetensors import safe_open
        from safetensors.torch import save_file
        from torch.utils.dlpack import to_dlpack

        spec = importlib.util.find_spec("this")  # It prints when it is loaded.
        spec.loader = importlib.util.LazyLoader(spec.loader)
        sys.modules["this"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["this"])
        import torch_wick

        save_file({{"x": torch.ones(2)}}, "{tmp_path}/file")
        x = safe_open("{tmp_path}/file", "pt", "wick").get_tensor("x")
        print(x.device, torch.from_dlpack(to_dlpack(x + 1)).tolist())
    """)
    assert printed == "wick:0 [2.0, 2.0]"


@pytest.mark.parametrize("kind", ["cuda", "xpu"])
def test_a_gpu_is_warned_of(kind, monkeypatch):
    for gpus in (torch.cuda, torch.xpu):
        monkeypatch.setattr(gpus, "device_count", lambda: 0)
        monkeypatch.setattr(gpus, "is_available", lambda: False)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        _registration._warn_of_gpus()
    monkeypatch.setattr(getattr(torch, kind), "device_count", lambda: 1)
    with pytest.warns(UserWarning, match=f"backward pass on this machine's {kind.upper()} GPU"):
        _registration._warn_of_gpus()
