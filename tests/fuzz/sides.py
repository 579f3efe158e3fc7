"""One side of a fuzzed run: the names that a program's lines read and write, on one device."""

import functools
import math
import re
from typing import NamedTuple

import torch

# Integers up to these, and sums of a few of their products, are exact in the type's arithmetic.
LARGEST = {torch.bfloat16: 128, torch.float16: 512, torch.float32: 1024, torch.float64: 1 << 20}
LARGEST_BUFFER = 2_400_000
# A larger part of a buffer is no ordinary tensor, as its outer product could fill the memory.
LARGEST_PART = 2000


class Run(NamedTuple):
    seed: int
    a: int
    b: int
    c: int


class TooLargeError(Exception):
    """A value has outgrown the range in which sums do not depend on their order."""


@functools.cache
def _noise(dtype):
    """Drawing a large buffer afresh would take longer than the rest of its program."""
    generator = torch.Generator().manual_seed(0)
    return torch.randint(-3, 4, (LARGEST_BUFFER,), generator=generator, dtype=torch.int8).to(dtype)


@functools.lru_cache(256)
def _parsed(line):
    return compile(line, "<line>", "exec"), re.findall(r"\b[vw]\d+\b", line)


class Side:
    def __init__(self, device, numerics, run):
        self.device, self.numerics = device, numerics
        self.generator = torch.Generator().manual_seed(run.seed)
        # While it is set, `risky` and `divisors` each give one element that eager rejects.
        self.is_spoiled = False
        tools = self.data, self.buffer, self.indices, self.risky, self.divisors
        self.names = {tool.__name__: tool for tool in tools} | run._asdict()
        self.names |= {"s": run.seed % 7 - 2, "n": run.seed % 5, "p": run.seed * 7919}
        self.names |= {"torch": torch, "F": torch.nn.functional, "device": device, "seen": []}

    def data(self, shape, dtype):
        values = torch.randn(shape, generator=self.generator) * 2
        if self.numerics == "fast" or not dtype.is_floating_point:
            values = values.long()
        return values.to(dtype).to(self.device)

    def buffer(self, shape, dtype):
        start = torch.randint(1000, (), generator=self.generator).item()
        return (
            _noise(dtype).narrow(0, start, math.prod(shape)).view(shape).to(self.device, copy=True)
        )

    def indices(self, shape, bound):
        return torch.randint(bound, shape, generator=self.generator).to(self.device)

    def risky(self, shape, bound):
        return self._spoiled(torch.randint(bound, shape, generator=self.generator), bound)

    def divisors(self, shape):
        return self._spoiled(torch.randint(1, 4, shape, generator=self.generator), 0)

    def _spoiled(self, values, bad):
        if self.is_spoiled and values.numel():
            values.view(-1)[self.names["p"] % values.numel()] = bad
        return values.to(self.device)

    def tensors(self, line=None):
        """By name: all, or those that the line mentions."""
        names = self.names if line is None else _parsed(line)[1]
        return {n: self.names[n] for n in names if isinstance(self.names.get(n), torch.Tensor)}

    def execute(self, line):
        """Gives the error that the line raises, if any."""
        torch.default_generator.manual_seed(self.names["seed"] + len(line))
        try:
            exec(_parsed(line)[0], self.names)
        except Exception as error:  # noqa: BLE001
            return error
        if line[0] == "v" and " = w" in line:
            name = line.partition(" = ")[0]
            if name in self.names and self.names[name].numel() > LARGEST_PART:
                del self.names[name]
        if self.device == "cpu" and self.numerics == "fast":
            for tensor in self.tensors(line).values():
                if tensor.dtype in LARGEST and tensor.numel():
                    low, high = map(float, torch.aminmax(tensor))
                    if not -LARGEST[tensor.dtype] <= low <= high <= LARGEST[tensor.dtype]:
                        raise TooLargeError
        return None
