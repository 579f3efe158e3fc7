"""Fine-tunes a sentence encoder from the model hub to judge claims about small numbers."""

import random
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import torch_wick  # noqa: F401

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
NUMBERS = ("one", "two", "three", "four", "five", "six")


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model: Any = AutoModelForSequenceClassification.from_pretrained(MODEL)
    model.to("wick").train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for step in range(1, 101):
        pairs = [random.sample(range(len(NUMBERS)), 2) for _ in range(16)]
        texts = [f"{NUMBERS[a]} is less than {NUMBERS[b]}" for a, b in pairs]
        labels = torch.tensor([int(a < b) for a, b in pairs], device="wick")
        loss = model(**tokenizer(texts, return_tensors="pt").to("wick"), labels=labels).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
