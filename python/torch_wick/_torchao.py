"""What torchao needs in order to run on the device, and to keep up with it."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ._library import native
from ._patches import Function, Replace

# As in src/lower/aten/shortcuts.h.
_FLOATS, _SYMMETRIC, _ASYMMETRIC = range(3)
_linear = torch.nn.functional.linear

# Gives a weight's zero points and what it does to activations, or None for an unusual scheme.
Describe = Callable[[Any], tuple[Tensor | None, int] | None]


def integer_product(_: Function, a: Tensor, b: Tensor) -> Tensor:
    return torch.mm(a.to(torch.int32), b.to(torch.int32))


def int8_scheme(weight: Any) -> tuple[Tensor | None, int] | None:
    if weight.act_pre_scale is not None or weight.act_quant_scale is not None:
        return None
    # With a scale for each output, torchao leaves the zero points out.
    is_by_output = weight.block_size[-1] == weight.qdata.shape[-1]
    if (rows := weight.act_quant_kwargs) is None:
        return None if is_by_output else weight.zero_point, _FLOATS
    is_by_row = type(rows.granularity).__name__ == "PerRow" and rows.granularity.dim == -1
    is_plain = rows.mapping_type.name == "SYMMETRIC" and not rows.reduce_range
    return (None, _SYMMETRIC) if is_by_output and is_by_row and is_plain else None


def intx_scheme(weight: Any) -> tuple[Tensor | None, int] | None:
    if weight.activation_quantization is None:
        return weight.zero_point, _FLOATS
    is_by_row = weight.activation_quantization == "int8_asym_per_token"
    return (weight.zero_point, _ASYMMETRIC) if is_by_row else None


def linear_in_one_call(describe: Describe) -> Replace:
    """For the `__torch_function__` of a class of weights."""

    def replace(original: Any) -> Any:
        owner, dispatch = original.__self__, original.__func__
        record = native.try_quantized_linear.default

        def wrapped(cls: type, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if (
                not torch.compiler.is_compiling()
                and func is _linear
                and len(args) == 3
                and types == (owner,)
                and type(weight := args[1]) is owner
                and not weight.qdata.is_cpu
                and (scheme := describe(weight)) is not None
            ):
                result = record(args[0], weight.qdata, weight.scale, scheme[0], args[2], scheme[1])
                if result is not None:
                    return result
            return dispatch(cls, func, types, args, kwargs)

        return classmethod(wrapped)

    return replace
