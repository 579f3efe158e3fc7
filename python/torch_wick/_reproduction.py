"""Writes the script that makes a few ATen calls on the device and on the CPU, and compares."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

# More elements than this go into a file beside the script.
_MOST_ELEMENTS_INLINE = 256

_SCRIPT = """\
{heading}

from math import inf, nan
from pathlib import Path

import torch

import torch_wick

aten = torch.ops.aten
inputs = {inputs}


def run(device):
{body}


with torch_wick.options(compile="always"):
    got = run("wick")
for ours, theirs in zip(got, run("cpu")):
    for size, stride, wanted in zip(ours.shape, ours.stride(), theirs.stride()):
        assert size == 1 or stride == wanted, f"strides {{ours.stride()}}, not {{theirs.stride()}}"
    torch.testing.assert_close(ours.cpu(), theirs, {tolerances}equal_nan=True)
print("wick agrees with PyTorch")
"""

# An operator's name, its arguments and its results.
AtenCall = tuple[str, Sequence[Any], Sequence[Tensor | None]]


def _storage(tensor: Tensor) -> int:
    return int(tensor.untyped_storage()._cdata)


def _geometry(tensor: Tensor) -> str:
    return f"{list(tensor.shape)}, {list(tensor.stride())}, {tensor.storage_offset()}"


class _Body:
    """The statements of `run`. A variable stands for each storage."""

    def __init__(self, inputs: Sequence[Tensor]) -> None:
        self.lines: list[str] = []
        self._variables: dict[int, tuple[str, Tensor]] = {}
        for position, tensor in enumerate(inputs):
            self.lines.append(f"{self._define(tensor)} = inputs[{position}].to(device, copy=True)")

    def _define(self, tensor: Tensor) -> str:
        name = f"t{len(self._variables)}"
        self._variables[_storage(tensor)] = (name, tensor)
        return name

    def variable(self, tensor: Tensor) -> str:
        return self._variables[_storage(tensor)][0]

    def _spelled(self, value: object) -> str:
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self._spelled, value))}]"
        if isinstance(value, torch.device):
            return "device"
        if not isinstance(value, Tensor):
            return repr(value)
        if _storage(value) not in self._variables:
            return f"torch.tensor({value.item()!r}, dtype={value.dtype})"
        name, whole = self._variables[_storage(value)]
        if value.is_complex() and whole.dim() == 1:
            name += f".view({value.dtype})"
        elif _geometry(value) == _geometry(whole):
            return name
        return f"{name}.as_strided({_geometry(value)})" + (".conj()" if value.is_conj() else "")

    def call(self, operator: str, arguments: Sequence[Any], results: Sequence[Any]) -> None:
        name, _, overload = operator.removeprefix("aten::").partition(".")
        overload = overload or "default"
        parameters = getattr(getattr(torch.ops.aten, name), overload)._schema.arguments
        spelled = [
            f"{parameter.name}=" * parameter.kwarg_only + self._spelled(value)
            for parameter, value in zip(parameters, arguments, strict=True)
        ]
        names = ", ".join("_" if each is None else self._define(each) for each in results)
        self.lines.append(
            f"{names} = " * bool(names) + f"aten.{name}.{overload}({', '.join(spelled)})"
        )


def _spelled_inputs(inputs: Sequence[Tensor], folder: Path) -> str:
    if sum(tensor.numel() for tensor in inputs) > _MOST_ELEMENTS_INLINE:
        torch.save(list(inputs), folder / "inputs.pt")
        return 'torch.load(Path(__file__).with_name("inputs.pt"))'
    lines = "".join(f"    torch.tensor({t.tolist()}, dtype={t.dtype}),\n" for t in inputs)
    return f"[\n{lines}]"


def write_script(
    folder: Path,
    heading: str,
    inputs: Sequence[Tensor],
    calls: Sequence[AtenCall],
    checked: Tensor | None,
    allowance: float,
) -> Path:
    """`inputs` are whole storages. Without one to check, it checks the last call's results."""
    body = _Body(inputs)
    for call in calls:
        body.call(*call)
    outputs = [checked] if checked is not None else [t for t in calls[-1][2] if t is not None]
    body.lines.append(f"return [{', '.join(map(body.variable, outputs))}]")
    script = folder / "reproduce.py"
    script.write_text(
        _SCRIPT.format(
            heading="\n".join(f"# {line}" for line in textwrap.wrap(heading, 98)),
            inputs=_spelled_inputs(inputs, folder),
            body=textwrap.indent("\n".join(body.lines), "    "),
            tolerances="" if checked is None else f"rtol=0, atol={allowance:.3g}, ",
        )
    )
    return script
