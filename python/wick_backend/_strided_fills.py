"""Keeps eager's numbers in a random fill of a tensor that is not contiguous.

Which number goes where depends on the strides. AOTAutograd's functional forms of these two fills
lose them, so that dropout of a transposed or channels-last tensor would get another mask.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._ops import OpOverload
from torch.fx.experimental.symbolic_shapes import guard_or_true

_FILLS = {"bernoulli_": torch.ops.aten.bernoulli_.float, "normal_": torch.ops.aten.normal_.default}


def _empty_like(model: Tensor, *_: object) -> Tensor:
    return torch.empty_strided(model.shape, model.stride(), dtype=model.dtype, device=model.device)


def _filled_like(model: Tensor, fill: str, parameters: list[float]) -> Any:
    return _FILLS[fill](_empty_like(model), *parameters)


_library = torch.library.Library("wick", "FRAGMENT")
_library.define(
    "filled_like(Tensor model, str fill, float[] parameters) -> Tensor",
    tags=[torch.Tag.nondeterministic_seeded],
)
_library.impl("filled_like", _filled_like, "CompositeExplicitAutograd")
torch.library.register_fake("wick::filled_like", _empty_like, lib=_library)
filled_like: OpOverload = torch.ops.wick.filled_like.default


def _is_contiguous(tensor: Tensor) -> bool:
    expected = 1
    for size, stride in zip(reversed(tensor.shape), reversed(tensor.stride()), strict=True):
        if not (guard_or_true(stride == expected) or guard_or_true(size == 1)):
            return False
        expected *= size
    return True


def _fill(name: str, target: Tensor, *parameters: float, generator: Any = None) -> Any:
    if generator is None and not _is_contiguous(target):
        return target.copy_(filled_like(target.detach(), name, parameters))
    return _FILLS[name]._op_dk(DispatchKey.Autograd, target, *parameters, generator=generator)


@contextmanager
def strided_fills() -> Iterator[None]:
    """Only tracing uses Python's dispatcher, and Dynamo's lock keeps other compilations out."""
    for name, fill in _FILLS.items():
        fill.py_impl(DispatchKey.Autograd)(partial(_fill, name))
    try:
        yield
    finally:
        for fill in _FILLS.values():
            del fill.py_kernels[DispatchKey.Autograd]
            fill._dispatch_cache.clear()
