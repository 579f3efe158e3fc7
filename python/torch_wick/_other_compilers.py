"""Makes Inductor say which backend to use, where it would fail on an unknown device."""

from types import ModuleType
from typing import NoReturn

from ._import_hooks import when_imported


class _Refusal:
    supports_caching = False

    def __init__(self, *_: object, **__: object) -> None:
        self.create()

    @staticmethod
    def create(*_: object, **__: object) -> NoReturn:
        raise RuntimeError(
            "wick: Inductor cannot compile for the wick device, which compiles by itself; "
            'leave torch.compile out, or pass backend="wick"'
        )


def _register_with_inductor(common: ModuleType) -> None:
    common.register_device_op_overrides("wick", common.DeviceOpOverrides())
    common.register_backend_for_device("wick", _Refusal, _Refusal, _Refusal)


def install() -> None:
    # Importing Inductor takes seconds, and PyTorch 2.13 has no hook that calls a device back.
    when_imported("torch._inductor.codegen.common", _register_with_inductor)
