"""`load()`: a model's file as a callable, by way of the runtime's C interface."""

import ctypes
import functools
import json
import os
import threading
import weakref
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

import torch
from torch import Tensor

from wick_backend._library import library_folder

from . import _nesting

# These follow <wick/runtime.h>.
_MOST_AXES = 16
_DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
)
_CODES = {dtype: code for code, dtype in enumerate(_DTYPES)}
_ERRORS = (ValueError, ValueError, RuntimeError, ValueError, IndexError, MemoryError, OSError)
_Shape = c_int64 * _MOST_AXES


class _Tensor(ctypes.Structure):
    _fields_ = (("dtype", c_int32), ("rank", c_int32), ("shape", _Shape), ("data", c_void_p))


class _Port(ctypes.Structure):
    _fields_ = (
        *(("name", c_char_p), ("description", c_char_p), ("dtype", c_int32), ("rank", c_int32)),
        *(("example", _Shape), ("lowest", _Shape), ("highest", _Shape), ("is_written", c_int32)),
    )


@functools.cache
def _runtime() -> Any:
    library = ctypes.CDLL(str(library_folder / "libwick_runtime.so"))
    library.wick_last_error.restype = c_char_p

    def raise_failure(status: int, *_: Any) -> None:
        if status != 0:
            raise _ERRORS[status - 1](os.fsdecode(library.wick_last_error()))

    run = [c_void_p, c_void_p, c_size_t, c_void_p, c_size_t]
    for name, result, arguments in (
        ("model_open", c_int, [c_char_p, c_char_p, c_void_p]),
        ("model_close", None, [c_void_p]),
        ("model_input_count", c_size_t, [c_void_p]),
        ("model_output_count", c_size_t, [c_void_p]),
        ("model_input", POINTER(_Port), [c_void_p, c_size_t]),
        ("model_isa", c_char_p, [c_void_p]),
        ("model_state_bytes", c_uint64, [c_void_p]),
        ("model_summary", c_char_p, [c_void_p]),
        ("model_nesting", c_char_p, [c_void_p]),
        ("session_create", c_int, [c_void_p, c_int, c_void_p]),
        ("session_destroy", None, [c_void_p]),
        ("session_reset", c_int, [c_void_p]),
        ("session_measure", c_int, run),
        ("session_run_into", c_int, run),
    ):
        function = getattr(library, f"wick_{name}")
        function.restype, function.argtypes = result, arguments
        if result is c_int:
            function.errcheck = raise_failure
    return library


class _Handle(c_void_p):
    """Freed with its last user."""

    def made_by(self, make: Any, free: Any, *arguments: Any) -> "_Handle":
        make(*arguments, byref(self))
        weakref.finalize(self, free, self.value).atexit = False
        return self


class LoadedModel:
    """Call it as the model was called. Threads may do so at once, or in turn if it has state."""

    def __init__(self, handle: _Handle) -> None:
        runtime = _runtime()
        self._handle = handle
        self._nesting = json.loads(runtime.wick_model_nesting(handle))
        inputs = range(runtime.wick_model_input_count(handle))
        self._ports = [runtime.wick_model_input(handle, place).contents for place in inputs]
        self._outputs = runtime.wick_model_output_count(handle)
        self._has_state = runtime.wick_model_state_bytes(handle) > 0
        self._turn = threading.Lock()
        self._idle: dict[int, list[_Handle]] = {}  # By their threads.
        self._own = self._new_session() if self._has_state else None

    @property
    def isa(self) -> str:
        """The code in use, such as "avx2"."""
        return str(_runtime().wick_model_isa(self._handle).decode())

    def __repr__(self) -> str:
        return str(_runtime().wick_model_summary(self._handle).decode().rstrip())

    def __reduce__(self) -> Any:
        raise TypeError("wick: a loaded model cannot be copied; load its file, or call session()")

    def session(self) -> "LoadedModel":
        """Another with the same weights, and with the state as it was at export."""
        return LoadedModel(self._handle)

    def reset(self) -> None:
        """Gives the state the values that it had at export."""
        if self._own is not None:
            with self._turn:
                _runtime().wick_session_reset(self._own)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self._tensors_in(args, kwargs)
        inputs = list(map(self._as_input, given, self._ports))
        if self._own is not None:
            with self._turn:
                outputs = self._run(self._own, inputs)
        else:
            idle = self._idle.setdefault(torch.get_num_threads(), [])
            try:
                session = idle.pop()
            except IndexError:
                session = self._new_session()
            try:
                outputs = self._run(session, inputs)
            finally:
                idle.append(session)
        for tensor, own, port in zip(given, inputs, self._ports, strict=True):
            if port.is_written:
                tensor.detach().copy_(own)
        return _nesting.build(self._nesting["result"], outputs)

    def _new_session(self) -> _Handle:
        make, free = _runtime().wick_session_create, _runtime().wick_session_destroy
        return _Handle().made_by(make, free, self._handle, torch.get_num_threads())

    def _tensors_in(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Tensor]:
        parameters: dict[str, _nesting.Node] = self._nesting["parameters"]
        given = dict(zip(self._nesting["positional"], args, strict=False))
        if (
            len(given) < len(args)
            or given.keys() & kwargs
            or given.keys() | kwargs != parameters.keys()
        ):
            raise TypeError(
                f"wick: the model takes ({', '.join(parameters)}), and was given {len(args)} "
                f"by position and ({', '.join(kwargs)}) by name"
            )
        tensors: dict[int, Tensor] = {}
        for name, value in (given | kwargs).items():
            _nesting.gather(parameters[name], value, name, tensors)
        return [tensors[place] for place in range(len(self._ports))]

    @staticmethod
    def _as_input(tensor: Tensor, port: _Port) -> Tensor:
        is_dense = tensor.is_cpu and tensor.layout == torch.strided and not tensor.is_nested
        if not is_dense or tensor.dtype not in _CODES or tensor.dim() > _MOST_AXES:
            raise ValueError(
                f"wick: input '{port.name.decode()}' must be {port.description.decode()}, dense "
                f"and on the CPU, not {tensor.dtype} of {tensor.dim()} axes on {tensor.device}"
            )
        if port.is_written:
            return tensor.detach().clone(memory_format=torch.contiguous_format)
        return tensor.resolve_neg().contiguous()

    def _run(self, session: _Handle, inputs: list[Tensor]) -> list[Tensor]:
        runtime = _runtime()
        given = (_Tensor * len(inputs))(
            *(_Tensor(_CODES[x.dtype], x.dim(), tuple(x.shape), x.data_ptr()) for x in inputs)
        )
        wanted = (_Tensor * self._outputs)()
        arguments = session, given, len(given), wanted, len(wanted)
        runtime.wick_session_measure(*arguments)
        outputs = []
        for each in wanted:
            outputs.append(
                torch.empty(each.shape[: each.rank], dtype=_DTYPES[each.dtype], device="cpu")
            )
            each.data = outputs[-1].data_ptr()
        runtime.wick_session_run_into(*arguments)
        return outputs


def load(path: str | os.PathLike[str], *, isa: str | None = None) -> LoadedModel:
    """The model that `export` has written. The file holds machine code, so trust it as a library.

    `isa` names the code to use, and defaults to the best that this processor can run.
    """
    os.stat(path)  # For Python's own errors.  # noqa: PTH116
    make, free = _runtime().wick_model_open, _runtime().wick_model_close
    return LoadedModel(_Handle().made_by(make, free, os.fsencode(path), isa and isa.encode()))
