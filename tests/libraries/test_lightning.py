"""Lightning's Trainer and Fabric train on the device. Run as a script, it is one of two ranks."""

import importlib

import lightning
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader

import processes
import torch_wick
from oracle import assert_same

QUIET = dict.fromkeys(
    ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
)


def batches():
    return DataLoader(torch.randn(16, 6, generator=torch.Generator().manual_seed(0)), batch_size=4)


def fit(package=lightning, start="cpu", **settings):
    class Regression(package.LightningModule):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 1))

        def training_step(self, batch):
            y = self.layers(batch)
            seen.add((y.device.type, y.dtype))
            loss = (y - 1).square().mean()
            self.log("loss", loss, sync_dist=True, logger=False)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    seen = set()
    torch.manual_seed(0)
    model = Regression().to(start)
    package.Trainer(max_epochs=2, **QUIET, **settings).fit(model, batches())
    return model.state_dict(), seen


def loop(package=lightning, **settings):
    fabric = package.Fabric(**settings)
    fabric.launch()
    torch.manual_seed(0)
    layer = nn.Linear(6, 1)
    seen = set()
    layer.register_forward_hook(lambda _, __, y: seen.add((y.device.type, y.dtype)))
    model, optimizer = fabric.setup(layer, torch.optim.SGD(layer.parameters(), lr=0.1))
    for batch in fabric.setup_dataloaders(batches()):
        optimizer.zero_grad()
        fabric.backward(model(batch).square().mean())
        optimizer.step()
    return layer.state_dict(), seen


WAYS = pytest.mark.parametrize(
    ("train", "package"),
    [
        (fit, "lightning"),
        (fit, "pytorch_lightning"),
        (loop, "lightning"),
        (loop, "lightning_fabric"),
    ],
)


@WAYS
def test_the_accelerator_has_a_name(train, package):
    got, seen = train(importlib.import_module(package), accelerator="wick")
    assert seen == {("wick", torch.float32)}
    assert torch_wick.metrics()["kernel_launches"] > 0
    want, seen = train(accelerator="cpu")
    assert seen == {("cpu", torch.float32)}
    assert_same(got, want)


@WAYS
def test_mixed_precision(train, package):
    _, seen = train(importlib.import_module(package), accelerator="wick", precision="bf16-mixed")
    assert seen == {("wick", torch.bfloat16)}


def test_a_model_on_the_device_is_trained_there_by_default():
    assert fit(start="wick")[1] == {("wick", torch.float32)}


def test_two_ranks():
    process = processes.run_two_ranks(__file__)
    assert process.returncode == 0, process.stderr


if __name__ == "__main__":
    for train in (fit, loop):
        got, seen = train(accelerator="wick", devices=2, strategy="ddp")
        assert seen == {("wick", torch.float32)}
        assert torch.distributed.get_world_size() == 2
        assert_same(got, train(accelerator="cpu", devices=2, strategy="ddp")[0])
