"""Calls operators of the dispatcher with arguments that are made up from their schemas.

A call that CPU eager accepts must work on the device, or be refused in wick's own words. No call
may end the process unless it does so on the CPU too. Run it with the names of the operators.
"""

import json
import mmap
import os
import random
import re
import signal
import struct
import sys
import warnings

import torch
import torch.ao.quantization.fx._decomposed  # It defines the operators of PT2E.
import torchvision  # noqa: F401 (it adds operators)

import torch_wick

ATTEMPTS = 150
# An operator has been tried enough when CPU has accepted so many calls.
ENOUGH = 4
# Made-up arguments can ask for endless work.
SECONDS_A_CALL = 20
COMPOSITE_KEYS = (
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)
# These write files, wait for other processes, or take addresses and handles as integers.
OUTWARD = ("c10d", "_c10d", "_dtensor", "symm_mem", "streams", "mempool", "profiler")
OUTWARD += ("image::write_file", "aten::from_file", "aten::_print", "debugprims", "wick")
# CPU's own kernels write past the end of a tensor that is unlike its fellows.
TRUSTING = ("aten::_fused_sgd", "aten::_fused_adam", "aten::_fused_adagrad")
SINGLE = ("state_steps", "lr", "grad_scale", "found_inf")
# wick's own, and PyTorch's for an argument that no device may hold.
REFUSALS = "wick: |on CPU|1D CPU int64 tensor"

DTYPES = [torch.int64, torch.bool, torch.int8, torch.uint8, torch.int32, torch.float64]
DTYPES += [torch.complex64, torch.float16]
# What an argument is likeliest to need, by a part of its name.
HINTS = {"mask": torch.bool, "condition": torch.bool, "offsets": torch.int64, "ind": torch.int64}
HINTS |= {"lengths": torch.int64, "sizes": torch.int64, "pivots": torch.int32}
WORDS = ["none", "sum", "mean", "constant", "linear", "L", "fro", "reduced", "same", "ij", "floor"]


def schema_of(name):
    base, _, overload = name.partition(".")
    return torch._C._get_schema(base, overload)


def operator_names():
    return sorted(n for n in torch._C._dispatch_get_all_op_names() if not n.startswith(OUTWARD))


def runs_pytorchs_composite(name):
    """Only such a kernel is given the device's own tensors, and so can read a wrong pointer."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    return any(has(name, key) for key in COMPOSITE_KEYS) and not has(name, "PrivateUse1")


class Maker:
    """Makes the arguments of one call, alike on any device. Most of them suit each other."""

    def __init__(self, seed, device, are_alike=False):
        self.random, self.device = random.Random(seed), device
        self.generator = torch.Generator().manual_seed(seed)
        self.are_alike = are_alike
        self.rank = self.random.choice([1, 2, 2, 2, 3, 3, 4, 4, 5])
        self.dtype = self.usually(torch.float32, DTYPES, 0.7)
        self.number = self.random.choice([0, 1, 1, 2])

    def usually(self, usual, others, share=0.8):
        return usual if self.random.random() < share else self.random.choice(others)

    def tensor(self, name):
        if self.are_alike:
            shape = [] if name in SINGLE else [2] * self.rank
            return torch.rand(shape, generator=self.generator).to(self.device)
        hinted = next((dtype for part, dtype in HINTS.items() if part in name), None)
        is_vector = hinted or any(part in name for part in ("bias", "running", "scale", "zero"))
        rank = self.usually(self.rank, [1], 0.4 if is_vector else 0.9)
        shape = [2] * self.usually(rank, [0, 2, 4], 0.9)
        dtype = self.usually(hinted or self.dtype, [torch.float32, *DTYPES], 0.9)
        values = torch.rand(shape, generator=self.generator) + 0.25
        return values.to(dtype).to(self.device)

    def value(self, kind, name, length=None):
        if isinstance(kind, torch.OptionalType):
            is_given = name == "device" or self.random.random() < 0.5
            return self.value(kind.getElementType(), name, length) if is_given else None
        if isinstance(kind, torch.ListType):
            length = length or self.usually(self.rank, [1, 2, 3], 0.5)
            return [self.value(kind.getElementType(), name) for _ in range(length)]
        if isinstance(kind, torch.TensorType):
            return self.tensor(name)
        return {
            "int": lambda: self.integer(name),
            "SymInt": lambda: self.integer(name),
            "float": lambda: self.usually(0.5, [0.0, 1.0]),
            "number": lambda: self.usually(1, [0, 2, 0.5]),
            "bool": lambda: self.random.random() < 0.5 and name != "pin_memory",
            "str": lambda: self.random.choice(WORDS),
            "ScalarType": lambda: self.usually(self.dtype, DTYPES, 0.5),
            "Layout": lambda: torch.strided,
            "MemoryFormat": lambda: torch.contiguous_format,
            "Device": lambda: torch.device(self.device),
            "Stream": lambda: torch.Stream(self.device),
        }.get(str(kind), lambda: None)()

    def integer(self, name):
        if any(part in name for part in ("stride", "dilation", "groups")):
            return 1
        if "size" in name or "shape" in name:
            return self.usually(2, [1, 4])
        return self.usually(0 if "dim" in name or "pad" in name else self.number, [0, 1, 2], 0.7)

    def arguments(self, schema):
        made = {}
        for parameter in schema.arguments:
            is_needed = parameter.name == "device" or not parameter.has_default_value()
            if is_needed or self.random.random() < 0.2:
                made[parameter.name] = self.value(parameter.real_type, parameter.name, parameter.N)
        return made


def attempt(name, seed, device):
    """The error, if there is one."""
    schema = schema_of(name)
    space, base = schema.name.split("::")
    try:
        operator = getattr(
            getattr(getattr(torch.ops, space), base), schema.overload_name or "default"
        )
        results = operator(**Maker(seed, device, name.startswith(TRUSTING)).arguments(schema))
        torch_wick.sync()
        del results
    except Exception as error:  # noqa: BLE001
        return f"{type(error).__name__}: {error}"
    return None


class Progress:
    """What a child was doing, for its parent to read once it has died."""

    FORMAT = "iii"

    def __init__(self):
        self._memory = mmap.mmap(-1, struct.calcsize(self.FORMAT))

    def write(self, place, seed, is_on_device):
        struct.pack_into(self.FORMAT, self._memory, 0, place, seed, is_on_device)

    def read(self):
        return struct.unpack_from(self.FORMAT, self._memory)


def dies(name, seed, device):
    if (child := os.fork()) == 0:
        signal.alarm(SECONDS_A_CALL)
        attempt(name, seed, device)
        os._exit(0)
    return os.waitpid(child, 0)[1] != 0


def report(name, **finding):
    print("\n" + json.dumps({"operator": name, **finding}), flush=True)


def sweep(names, place, first_seed, progress):
    for name in names[place:]:
        accepted = 0
        for seed in range(first_seed, ATTEMPTS):
            signal.alarm(SECONDS_A_CALL)
            progress.write(place, seed, False)
            is_accepted = attempt(name, seed, "cpu") is None
            progress.write(place, seed, True)
            error = attempt(name, seed, "wick")
            if is_accepted and error and not re.search(REFUSALS, error):
                report(name, seed=seed, error=error[:200])
                break
            if (accepted := accepted + is_accepted) == ENOUGH:
                break
        report(name, accepted=accepted)
        place, first_seed = place + 1, 0


def main(names):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    progress, place, seed = Progress(), 0, 0
    while place < len(names):
        if (child := os.fork()) == 0:
            sweep(names, place, seed, progress)
            os._exit(0)
        if (status := os.waitpid(child, 0)[1]) == 0:
            return
        place, seed, is_on_device = progress.read()
        # PyTorch's kernels trust some shapes, so an earlier call may have spoiled the heap.
        if (
            is_on_device
            and dies(names[place], seed, "wick")
            and not dies(names[place], seed, "cpu")
        ):
            report(names[place], seed=seed, crash=os.waitstatus_to_exitcode(status))
            place, seed = place + 1, 0
        else:
            seed += 1


if __name__ == "__main__":
    main([name for name in sys.argv[1:] if torch._C._dispatch_has_kernel(name)])
