"""Long loops stay within bounded memory."""

import resource
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_wick

MIB = 1 << 20


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def arithmetic(x, step):
    return (x + 3).neg().abs() - 2


def fresh_input(x, step):
    """Each turn leaves a dead 64 KiB tensor that only the trace holds."""
    return (x + torch.full((1 << 14,), 3.0).to("wick")[: len(x)]).neg().abs() - 2


def moving_view(x, step):
    """Writes through a view whose offset changes at every turn."""
    x[step % len(x)].add_(len(x) + 2).neg_().abs_().sub_(2)
    return x


@pytest.mark.parametrize("turn", [arithmetic, fresh_input, moving_view])
def test_a_million_operators_with_no_host_read(turn):
    turns, x, resident = 250_000, torch.zeros(8, device="wick"), [resident_bytes()]
    for step in range(turns):
        x = turn(x, step)
        if step % 1000 == 0:
            resident.append(resident_bytes())
    early, late = resident[: len(resident) // 2], resident[len(resident) // 2 :]
    print(f"grew by {(max(resident) - resident[0]) / MIB:.0f} MiB at most")
    # A trace may pin 256 MiB, and the longest one must be compiled.
    assert max(resident) - resident[0] < 1024 * MIB
    assert max(late) - max(early) < 4 * MIB
    assert x.tolist() == [turns] * 8
    counts = torch_wick.metrics()
    assert counts["kernel_launches"] > 0
    assert counts["compiles"] < 20


def test_twenty_thousand_training_steps_show_no_growth():
    encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    model = nn.Sequential(nn.Embedding(50, 16), encoder, nn.Linear(16, 50)).to("wick")
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20_000)
    marks = []
    for step in range(1, 20_001):
        tokens = torch.randint(50, (4, 4 + step % 5)).to("wick")
        optimizer.zero_grad()
        loss = F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        if step in (1000, 20_000):
            counts = torch_wick.metrics()
            allocated = torch.accelerator.memory_allocated()
            marks.append((resident_bytes(), allocated, counts["compiles"], counts["plans"]))
    (early_resident, *early), (late_resident, *late) = marks
    print(f"grew by {(late_resident - early_resident) / 1024:.0f} KiB after step 1000")
    assert late == early
    assert late_resident - early_resident < MIB
    assert loss.item() < 0.01
    assert torch_wick.metrics()["kernel_launches"] > 20_000
