"""Hugging Face's `Trainer` under torchrun. This file is also the script that each rank runs."""

import sys

import torch
import transformers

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


def test_two_ranks_match_the_same_run_on_cpu(tmp_path):
    process = processes.run_two_ranks(__file__, tmp_path)
    assert process.returncode == 0, process.stderr


if __name__ == "__main__":
    got = train(sys.argv[1], use_cpu=False)
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert_same(got, train(sys.argv[1], use_cpu=True))
    torch.distributed.destroy_process_group()
