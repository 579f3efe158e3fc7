"""Compares an exported file with its model in eager."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from ._load import load

# A result's distance from eager's, over its size, for the narrowest type that the model computes
# in. Rounding to bytes amplifies the last bits, so those differ by about their own error.
_TOLERANCES = {torch.int8: 0.3, torch.bfloat16: 0.1, torch.float16: 0.02, torch.float32: 1e-3}


class ExportError(RuntimeError):
    """The model has operators that a file cannot hold, or its file disagrees with eager."""


def copied(example: Any) -> Any:
    """A file takes contiguous inputs that are all distinct, and the model may overwrite them."""

    def own(tensor: Tensor) -> Tensor:
        if not tensor.is_cpu or tensor.layout != torch.strided:
            raise TypeError(f"wick: export takes dense CPU tensors, not one on {tensor.device}")
        return tensor.detach().clone(memory_format=torch.contiguous_format)

    return pytree.tree_map_only(Tensor, own, example)


def _distance(got: Tensor, want: Tensor, has_ties: bool) -> float:
    if got.shape != want.shape or got.dtype != want.dtype:
        return float("inf")
    if not want.is_floating_point():
        return 0 if has_ties else float((got != want).sum()) / max(want.numel(), 1)
    is_finite = want.isfinite()
    if not torch.allclose(got[~is_finite], want[~is_finite], equal_nan=True):
        return float("inf")
    got, want = got[is_finite].double(), want[is_finite].double()
    # A result that cancels to nothing keeps the rounding of its terms.
    return float((got - want).norm() / (want.norm() + 1e-3 * max(want.numel(), 1) ** 0.5))


def _outcome(function: Callable[..., Any], example: Any) -> list[Any]:
    """The results, and the arguments afterwards."""
    args, kwargs = example = copied(example)
    leaves = pytree.tree_leaves([function(*args, **kwargs), example])
    return [each.clone() if isinstance(each, Tensor) else each for each in leaves]


@contextlib.contextmanager
def _as_traced(model: nn.Module, state: list[Tensor]) -> Iterator[None]:
    """With no fast path that tracing lacks, and with no lasting change to the model."""
    contents = [tensor.clone() for tensor in state]
    tables = [(t, t.copy()) for module in model.modules() for t in (vars(module), module._buffers)]
    had_fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(had_fast_path)
        for table, before in tables:
            table.clear()
            table.update(before)
        for tensor, values in zip(state, contents, strict=True):
            tensor.copy_(values)


@dataclass
class _Case:
    example: Any
    expected: list[Any]
    sizes: str  # Empty for the user's own example.


class Check:
    """`state` is what the model overwrites, and `dtypes` what it computes in."""

    def __init__(self, model: nn.Module, state: list[Tensor], dtypes: set[torch.dtype]) -> None:
        self._model, self._state = model, state
        self._tolerance = max(_TOLERANCES.get(dtype, 0) for dtype in (*dtypes, torch.float32))
        self._cases: list[_Case] = []

    def add(self, example: Any, sizes: str = "") -> None:
        """An example that was made up for other `sizes` may be one that the model rejects."""
        rejections = (Exception,) if sizes else ()
        with _as_traced(self._model, self._state), contextlib.suppress(*rejections):
            self._cases.append(_Case(example, _outcome(self._model, example), sizes))

    def run(self, path: Path, isa: str) -> None:
        loaded = load(path, isa=isa)
        for case in self._cases:
            loaded.reset()
            refusals = (ValueError, IndexError) if case.sizes else ()
            with contextlib.suppress(*refusals):
                self._compare(_outcome(loaded, case.example), case, isa)

    def _compare(self, results: list[Any], case: _Case, isa: str) -> None:
        for place, (got, want) in enumerate(zip(results, case.expected, strict=True)):
            # Repeating an input makes ties, which may be broken either way.
            off = _distance(got, want, bool(case.sizes)) if isinstance(want, Tensor) else 0
            if off <= self._tolerance:
                continue
            advice = (
                f" That is for {case.sizes}. torch.export follows one branch of the model for all "
                "sizes, even 1, so narrow the range if the model tests them."
            )
            raise ExportError(
                f"wick: with the code for {isa}, result {place} is {off:.2g} of its size from "
                f"eager's, and may be {self._tolerance:g}.{advice if case.sizes else ''}"
            )
