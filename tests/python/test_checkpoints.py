"""Checkpoints hold what was pending, load without wick, and resume a run exactly."""

import copy
import pickle

import pytest
import safetensors.torch
import torch
import torch.nn.functional as F
from torch import nn

import processes
import torch_wick
from oracle import assert_same

pytestmark = pytest.mark.usefixtures("always")


class Run:
    def __init__(self):
        layers = nn.Conv2d(2, 8, 3), nn.BatchNorm2d(8), nn.Dropout(0.2), nn.Flatten()
        self.model = nn.Sequential(*layers, nn.Linear(32, 3)).to("wick")
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-2)
        self.schedule = torch.optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9)

    def train(self, steps):
        for _ in range(steps):
            x, labels = torch.randn(4, 2, 4, 4), torch.randint(3, (4,))
            self.optimizer.zero_grad()
            F.cross_entropy(self.model(x.to("wick")), labels.to("wick")).backward()
            nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
            self.optimizer.step()
            self.schedule.step()
        return self

    def state(self):
        return {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "schedule": self.schedule.state_dict(),
            "random": torch.get_rng_state(),
        }

    def state_on_host(self):
        return torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda t: t.to("cpu", copy=True), self.state()
        )


@pytest.mark.parametrize("location", [None, "cpu"])
@pytest.mark.parametrize("steps_before", [1, 3])
def test_a_resumed_run_continues_bit_for_bit(steps_before, location, tmp_path):
    run = Run().train(steps_before)
    torch.save(run.state(), tmp_path / "run.pt")
    want = run.train(3).state_on_host()

    resumed, saved = Run(), torch.load(tmp_path / "run.pt", location, weights_only=True)
    resumed.model.load_state_dict(saved["model"])
    resumed.optimizer.load_state_dict(saved["optimizer"])
    resumed.schedule.load_state_dict(saved["schedule"])
    torch.set_rng_state(saved["random"])
    torch_wick.reset_metrics()
    assert_same(resumed.train(3).state(), want, exact=True)
    # Any other program could round in another way, if not in this model.
    counts = torch_wick.metrics()
    assert (counts["executions"], counts["compiles"]) == (3, 0)
    assert counts["kernel_launches"] > 0


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda run: pickle.loads(pickle.dumps(run))])
def test_a_copy_of_a_run_continues_bit_for_bit(copier):
    run = Run().train(2)
    twin = copier(run)
    with torch.random.fork_rng():
        want = run.train(2).state_on_host()
    assert_same(twin.train(2).state(), want, exact=True)


@pytest.mark.parametrize("copier", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_of_a_generator_continues_its_stream(copier):
    def draw(generator):
        return torch.rand(3, device="wick", generator=generator).tolist()

    generator = torch.Generator("wick").manual_seed(5)
    draw(generator)
    assert draw(copier(generator)) == draw(generator)


def test_a_checkpoint_loads_where_wick_is_not_installed(tmp_path):
    run = Run().train(1)
    run.model[0].bias.data.add_(1)
    torch.save(run.state(), tmp_path / "device.pt")
    torch.save(run.state_on_host(), tmp_path / "host.pt")
    processes.run(
        """
        import os, sys
        sys.modules["torch_wick"] = sys.modules["wick_backend"] = None
        import torch

        os.chdir(os.environ["FOLDER"])
        got = torch.load("device.pt", map_location="cpu", weights_only=True)
        want = torch.load("host.pt")
        torch.testing.assert_close(got["model"], want["model"], rtol=0, atol=0)
        torch.testing.assert_close(got["optimizer"]["state"], want["optimizer"]["state"])
        """,
        FOLDER=tmp_path,
    )


def test_a_mapped_checkpoint_loads_onto_the_device(tmp_path):
    torch.save(torch.arange(4.0, device="wick") * 2, tmp_path / "x.pt")
    loaded = torch.load(tmp_path / "x.pt", mmap=True)
    assert (loaded.device.type, loaded.add_(1).tolist()) == ("wick", [1, 3, 5, 7])


def test_safetensors_saves_pending_tensors(tmp_path):
    tensors = {
        "floats": torch.arange(6.0, device="wick").view(2, 3) * 2,
        "halves": torch.ones(3, device="wick").bfloat16() / 4,
        "empty": torch.zeros(0, 2, device="wick"),
    }
    safetensors.torch.save_file(tensors, tmp_path / "x.safetensors")
    loaded = safetensors.torch.load_file(tmp_path / "x.safetensors")
    assert_same({name: loaded[name] for name in tensors}, {k: v.cpu() for k, v in tensors.items()})
    assert loaded["floats"].tolist() == [[0, 2, 4], [6, 8, 10]]


def test_safetensors_keeps_a_models_tied_weights(tmp_path):
    def tied():
        model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5))
        model[1].weight = model[0].weight
        return model.to("wick")

    saved, loaded, tokens = tied(), tied(), torch.arange(5, device="wick")
    loaded(tokens).cpu()  # Its packed weights must not outlive the load.
    safetensors.torch.save_model(saved, tmp_path / "tied.safetensors")
    safetensors.torch.load_model(loaded, tmp_path / "tied.safetensors")
    assert_same(loaded(tokens), saved(tokens).cpu(), exact=True)
