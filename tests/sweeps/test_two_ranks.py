"""`Trainer` and sharded checkpoints under torchrun. This file is also what each rank runs."""

import sys

import torch
import torch.distributed.checkpoint as checkpoint
import transformers
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

import processes
import torch_wick
from oracle import assert_same


def train(folder, use_cpu):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=50, n_positions=8, n_embd=16, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
    )
    model = transformers.GPT2LMHeadModel(config)
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(50, (16, 8))]
    arguments = transformers.TrainingArguments(
        folder,
        per_device_train_batch_size=2,
        max_steps=4,
        learning_rate=1e-2,
        adam_epsilon=1e-3,  # Else rounding in a vanishing gradient becomes a whole step.
        use_cpu=use_cpu,
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=rows, eval_dataset=rows)
    trainer.train()
    assert arguments.world_size == 2
    assert model.device.type == ("cpu" if use_cpu else "wick")
    return model.state_dict(), torch.tensor(trainer.evaluate()["eval_loss"])


def shard_and_resume(folder, device):
    def sharded(seed):
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Linear(6, 9), nn.Tanh(), nn.Linear(9, 3)).to(device)
        mesh = torch.distributed.init_device_mesh(device, (2,))
        return fully_shard(model, mesh=mesh, mp_policy=MixedPrecisionPolicy(torch.bfloat16))

    model, resumed = sharded(0), sharded(1)
    torch.manual_seed(torch.distributed.get_rank())
    model(torch.randn(4, 6).to(device)).sum().backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    torch.optim.AdamW(model.parameters(), 0.1).step()
    checkpoint.save(model.state_dict(), checkpoint_id=f"{folder}/{device}")
    checkpoint.load(resumed.state_dict(), checkpoint_id=f"{folder}/{device}")
    return [parameter.full_tensor() for parameter in resumed.parameters()]


def test_two_ranks_match_the_same_run_on_cpu(tmp_path):
    process = processes.run_two_ranks(__file__, tmp_path)
    assert process.returncode == 0, process.stderr


if __name__ == "__main__":
    got = train(sys.argv[1], use_cpu=False)
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert_same(got, train(sys.argv[1], use_cpu=True))
    with torch_wick.options(numerics="exact"):
        assert_same(*(shard_and_resume(sys.argv[1], d) for d in ("wick", "cpu")), exact=True)
    torch.distributed.destroy_process_group()
