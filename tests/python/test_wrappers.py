"""The table of wrappers: each has its target, a lost one is warned of, and none goes too far."""

import importlib
import inspect
from types import SimpleNamespace

import pytest
import torch
import transformers
from accelerate import PartialState

import processes
from torch_wick import _hugging_face, _patches, _torchvision
from torch_wick._wrappers import WRAPPERS


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=lambda each: f"{each.module}.{each.name}")
def test_the_target_is_there_and_is_wrapped(wrapper):
    pytest.importorskip(wrapper.module.partition(".")[0])  # Python 3.10 gets no `kernels`.
    owner = wrapper.owner_in(importlib.import_module(wrapper.module))
    assert owner is not None, "the package has lost this name"
    found = inspect.getattr_static(owner, wrapper.name.rpartition(".")[2])
    found = found.fget if isinstance(found, property) else found
    found = found.__func__ if isinstance(found, classmethod) else found
    if isinstance(found, type):
        found = found.__new__
    assert isinstance(found, _patches._Method) or "torch_wick" in found.__code__.co_filename


@pytest.mark.parametrize("codec", _torchvision._CODECS)
def test_torchvisions_codec_is_there_and_has_a_kernel(codec):
    importlib.import_module("torchvision.io.image")
    assert torch._C._dispatch_has_kernel_for_dispatch_key(f"image::{codec}", "PrivateUse1")


def package(folder, name, source):
    (folder / name).mkdir()
    (folder / name / "__init__.py").write_text(source)


def test_a_lost_name_or_module_is_warned_of_with_its_reason(tmp_path):
    package(tmp_path, "safetensors", "")
    package(tmp_path, "accelerate", "")
    # A user's own package may have this name.
    package(tmp_path, "kernels", "")
    printed, warned = processes.run(
        """
        import torch
        del torch.nn.Module.load_state_dict
        import safetensors, torch_wick, accelerate, kernels
        print((torch.ones(1, device="wick") + 1).item())
        """,
        PYTHONPATH=tmp_path,
    )
    assert printed == "2.0"
    assert warned.count("which wick wraps") == 3
    assert "no torch.nn.Module.load_state_dict" in warned
    assert "no safetensors.safe_open" in warned
    assert "no accelerate.state.PartialState._prepare_backend" in warned
    assert "each rank trains alone" in warned


def test_the_real_package_of_a_common_name_is_warned_of():
    pytest.importorskip("kernels")
    _, warned = processes.run("import kernels; del kernels.kernelize; import torch_wick")
    assert "no kernels._validate_device_type" in warned


@pytest.mark.parametrize(
    ("named", "default", "kind"),
    [
        (None, "wick", "MULTI_CPU"),
        ("wick", "cpu", "MULTI_CPU"),
        ("cpu", "wick", "NO"),
        ("meta", "wick", "NO"),
        (None, "cpu", "MULTI_CPU"),
        (None, "mps", "NO"),
    ],
)
def test_accelerate_gets_gloo_only_for_the_device(named, default, kind, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "0")
    named = named and torch.device(named)
    state = SimpleNamespace(device=named, default_device=torch.device(default))
    assert PartialState._prepare_backend(state, False, False, "gloo")[1] == kind
    assert state.device == (named if kind == "NO" else torch.device("wick", 0))


def test_accelerate_keeps_a_gpus_backend():
    def prepare(_, cpu):
        return ("gloo", "MULTI_CPU") if cpu else ("nccl", "MULTI_GPU")

    state = SimpleNamespace(device=None, default_device=torch.device("wick"))
    assert _hugging_face.prepare_backend(prepare, state) == ("nccl", "MULTI_GPU")


@pytest.mark.parametrize(
    "setting", [("ACCELERATE_TORCH_DEVICE", "cpu"), ("ACCELERATE_USE_CPU", "true")], ids=str
)
def test_trainer_on_another_device_is_as_without_wick(setting, monkeypatch, tmp_path):
    monkeypatch.setenv(*setting)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert transformers.TrainingArguments(tmp_path).device.type == "cpu"
    with pytest.raises(ValueError, match="doesn't support bf16"):
        transformers.TrainingArguments(tmp_path, bf16=True)
    PartialState._reset_state()
