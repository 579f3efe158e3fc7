import peft
import pytest
import safetensors
import torch
from safetensors.torch import load_file, load_model, save_file, save_model
from torch import nn

WEIGHTS = {"a": torch.arange(6.0).view(3, 2), "b": torch.tensor([1, 2])}


@pytest.fixture
def file(tmp_path):
    save_file(WEIGHTS, tmp_path / "weights", metadata={"by": "test"})
    return tmp_path / "weights"


@pytest.mark.parametrize("device", ["cpu", "wick", "wick:0"])
def test_a_file_loads_onto_the_device_that_is_named(file, device):
    loaded = load_file(file, device=device)
    assert {x.device.type for x in loaded.values()} == {torch.device(device).type}
    torch.testing.assert_close(loaded, WEIGHTS, check_device=False)
    with safetensors.safe_open(file, "pt", device) as opened:
        assert isinstance(opened, safetensors.safe_open)
        assert (opened.keys(), opened.metadata()) == (["a", "b"], {"by": "test"})
        part = opened.get_slice("a")
        assert (part.get_shape(), part[1:].tolist()) == ([3, 2], [[2, 3], [4, 5]])
        assert part[1:].device == loaded["a"].device
    with pytest.raises(safetensors.SafetensorError, match="closed"):
        opened.get_tensor("a")


def test_other_devices_and_frameworks_are_still_refused(file):
    for framework, device in (("pt", "wicker"), ("numpy", "wick")):
        with pytest.raises(safetensors.SafetensorError):
            safetensors.safe_open(file, framework, device)


def test_a_model_on_the_device_is_saved_and_loaded(tmp_path):
    saved, loaded = (nn.Linear(3, 2).to("wick") for _ in range(2))
    save_model(saved, tmp_path / "weights")
    load_model(loaded, tmp_path / "weights", device="wick")
    assert torch.equal(saved.weight, loaded.weight)


@pytest.mark.parametrize("device", ["cpu", "wick"])
def test_peft_loads_an_adapter_to_where_the_model_is(device, tmp_path):
    def base():
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(4, 4))

    config = peft.LoraConfig(target_modules=["0"], r=2, init_lora_weights=False)
    tuned, x = peft.get_peft_model(base(), config), torch.randn(3, 4)
    tuned.save_pretrained(tmp_path)
    loaded = peft.PeftModel.from_pretrained(base().to(device), tmp_path)
    assert {each.device.type for each in loaded.parameters()} == {device}
    torch.testing.assert_close(loaded(x.to(device)).cpu(), tuned(x))
