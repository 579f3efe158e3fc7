"""What each of two ranks does under torchrun. Every job runs on the device and then on CPU."""

import json
import os
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed import _functional_collectives as functional
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import torch_wick
from oracle import assert_generated, assert_same


def pending(device, length=4):
    return torch.arange(length, dtype=torch.float32, device=device) * (dist.get_rank() + 2) + 1


def collectives(device):
    rank, results = dist.get_rank(), {}

    def call(collective, *operands, **settings):
        earlier = pending(device) if not torch.is_tensor(operands[0]) else operands[0] * 3
        collective(*operands, **settings)
        doubled = torch.utils._pytree.tree_map_only(torch.Tensor, lambda t: t * 2, operands)
        results[len(results), collective.__name__] = earlier, doubled

    def pair():
        return [pending(device), pending(device) + 7]

    call(dist.all_reduce, pending(device))
    call(dist.all_reduce, pending(device).long(), op=dist.ReduceOp.MAX)
    call(dist.all_reduce, pending(device, 8)[2:6])
    call(dist.broadcast, pending(device), src=1)
    call(dist.reduce, pending(device), dst=0)
    call(dist.all_gather, pair(), pending(device))
    call(dist.all_gather_into_tensor, pending(device, 8), pending(device))
    call(dist.gather, pending(device), pair() if rank == 0 else None)
    call(dist.scatter, pending(device), pair() if rank == 0 else None)
    call(dist.reduce_scatter, pending(device), pair())
    call(dist.reduce_scatter_tensor, pending(device, 2), pending(device))
    call(dist.all_to_all_single, pending(device), pending(device))
    call(dist.send if rank == 0 else dist.recv, pending(device), 1 - rank)
    call(dist.all_reduce, pending(device), group=dist.new_group([0, 1], backend="gloo"))
    with torch.inference_mode():
        call(dist.all_reduce, pending(device))
    results["functional"] = functional.all_reduce(pending(device), "sum", dist.group.WORLD) + 1
    results["objects"] = [None, None]
    dist.all_gather_object(results["objects"], {"rank": rank})
    dist.barrier()
    if device == "wick":
        torch_wick.sync()
        assert_generated()
    return results


def asynchronous_work(device):
    """Each rank is in the middle of a transfer while it writes the rest of the same storage."""
    peer, whole = 1 - dist.get_rank(), pending(device, 8)
    receiving = dist.irecv(whole[:4], peer)
    whole[4:].mul_(2)
    sending = dist.isend(pending(device), peer)
    for work in (receiving, sending):
        work.wait()

    summed = pending(device)
    work = dist.all_reduce(summed, async_op=True)
    (from_future,) = work.get_future().wait()
    assert from_future is summed
    assert work.wait()
    assert work.is_completed()
    torch_wick.reset_metrics()
    results = (whole + 1).cpu(), (summed + 1).cpu()
    if device == "wick":
        assert_generated()
    return results


@torch.no_grad()
def a_broadcast_replaces_packed_weights(device):
    torch.manual_seed(dist.get_rank())
    layer, x = nn.Linear(32, 32).to(device), torch.ones(8, 32, device=device)
    before = layer(x).cpu()
    dist.broadcast(layer.weight, 0)
    return before, layer(x)


def a_pending_error_is_raised_before_anything_is_sent(device):
    x = pending(device)
    with pytest.raises(IndexError):  # noqa: PT012
        x[torch.tensor([9])]
        dist.all_reduce(x)
    return x


class Network(nn.Module):
    def __init__(self, has_spare=False):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.Sequential(
            nn.Linear(6, 15, bias=False), nn.BatchNorm1d(15), nn.Tanh(), nn.Linear(15, 3)
        )
        self.spare = nn.Linear(2, 2) if has_spare else None

    def forward(self, x):
        return self.layers(x)


def train(model, device):
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    torch.manual_seed(dist.get_rank())
    for step in range(4):
        if step == 3:
            torch_wick.reset_metrics()
        optimizer.zero_grad()
        x, labels = torch.randn(8, 6).to(device), torch.randint(3, (8,)).to(device)
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()
    if device == "wick":
        assert torch_wick.metrics()["kernel_launches"] > 0
    return model.state_dict()


def ddp(device, **settings):
    state = train(DistributedDataParallel(Network().to(device), **settings), device)
    if device == "wick":
        assert_generated()
        assert torch_wick.metrics()["compiles"] == 0
    return state


def ddp_with_small_buckets_as_gradients(device):
    return ddp(device, bucket_cap_mb=1e-4, gradient_as_bucket_view=True)


def ddp_with_unused_parameters_and_a_hook(device):
    model = DistributedDataParallel(Network(True).to(device), find_unused_parameters=True)
    model.register_comm_hook(None, allreduce_hook)
    return train(model, device)


def ddp_with_accumulated_and_clipped_gradients(device):
    model = DistributedDataParallel(Network().to(device))
    batches = torch.randn(2, 8, 6, generator=torch.Generator().manual_seed(dist.get_rank()))
    with model.no_sync():
        model(batches[0].to(device)).square().mean().backward()
    model(batches[1].to(device)).square().mean().backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    return norm, [parameter.grad for parameter in model.parameters()], model.state_dict()


def fsdp2(device):
    with torch.device("meta"):
        model = Network()
    mesh = dist.init_device_mesh(device, (2,))
    for module in (model.layers[0], model.layers[3], model):
        fully_shard(module, mesh=mesh)
    model.to_empty(device=device)
    torch.manual_seed(dist.get_rank())
    for position in (0, 1, 3):
        model.layers[position].reset_parameters()
    state = train(model, device)
    assert {tensor.device.type for tensor in state.values()} == {device}
    return {k: v.full_tensor() if hasattr(v, "full_tensor") else v for k, v in state.items()}


def a_dead_rank_gives_the_other_an_error():
    model = DistributedDataParallel(Network().to("wick"))
    state = {name: tensor.cpu() for name, tensor in train(model, "wick").items()}
    loss = model.eval()(torch.ones(8, 6, device="wick")).sum()
    dist.barrier()
    if dist.get_rank() == 1:
        # With any other status torchrun would end the survivor itself.
        os._exit(0)
    with pytest.raises(RuntimeError, match=r"[Cc]onnection (closed|reset)|Broken pipe"):
        loss.backward()
    with pytest.raises(RuntimeError):
        dist.all_reduce(pending("wick"))
    assert_same(model.module.layers[0].weight, state["module.layers.0.weight"], exact=True)


def batch_norm_across_ranks(device):
    """CPU has no such layer, so its reference is one batch norm of both ranks' samples."""
    torch.manual_seed(0)
    batch, upstream = torch.randn(2, 8, 6, 5, 5).to(device)
    x = (3 * batch + 2).requires_grad_()
    own = (slice(0, 3), slice(3, 8))[dist.get_rank()]
    layer = (nn.BatchNorm2d if device == "cpu" else nn.SyncBatchNorm)(6).to(device)
    layer.weight.detach().copy_(torch.rand(6))
    seen = slice(None) if device == "cpu" else own
    y = layer(x[seen])
    y.backward(upstream[seen])
    if device == "wick":
        for parameter in layer.parameters():
            dist.all_reduce(parameter.grad)
        torch_wick.sync()
        assert_generated()
    gradients = [parameter.grad for parameter in layer.parameters()]
    return y[own] if device == "cpu" else y, x.grad[own], gradients, list(layer.buffers())


COMPARED = [
    batch_norm_across_ranks,
    collectives,
    asynchronous_work,
    a_broadcast_replaces_packed_weights,
    a_pending_error_is_raised_before_anything_is_sent,
    ddp,
    ddp_with_small_buckets_as_gradients,
    ddp_with_unused_parameters_and_a_hook,
    ddp_with_accumulated_and_clipped_gradients,
    fsdp2,
]
JOBS = [*COMPARED, a_dead_rank_gives_the_other_an_error]


def main(folder):
    dist.init_process_group(timeout=timedelta(minutes=10))
    torch_wick.set_options(compile="always")
    reports = {}
    for job in JOBS:
        torch_wick.reset_metrics()
        try:
            assert_same(job("wick"), job("cpu")) if job in COMPARED else job()
            reports[job.__name__] = None
        except BaseException:
            reports[job.__name__] = traceback.format_exc()
            raise  # The ranks may be out of step.
        finally:
            Path(folder, f"{dist.get_rank()}.json").write_text(json.dumps(reports))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
