"""Makes the device an accelerator of Lightning's `Trainer` and of `Fabric`.

Their entry points take only callbacks, and their connectors keep fixed lists of devices.
"""

import sys
from typing import Any

import torch

from ._patches import Function

_NAME = "wick"


def _accelerators_of(connector: Any) -> Any:
    """The module that has them, in whichever of Lightning's four packages this is."""
    package = type(connector).__module__.partition(".trainer.")[0].removesuffix(".connector")
    return sys.modules[f"{package}.accelerators"]


def _define_accelerator(on_cpu: Any) -> type:
    # As on the CPU, `devices` counts processes. It is no subclass, since Lightning tests for that.
    class WickAccelerator(on_cpu.__base__):  # type: ignore[misc]
        parse_devices = staticmethod(on_cpu.parse_devices)
        auto_device_count = staticmethod(on_cpu.auto_device_count)
        is_available = staticmethod(on_cpu.is_available)

        @staticmethod
        def name() -> str:
            return _NAME

        @staticmethod
        def get_parallel_devices(devices: Any) -> list[torch.device]:
            return [torch.device(_NAME, 0)] * len(on_cpu.get_parallel_devices(devices))

        def setup_device(self, device: torch.device) -> None:
            if device.type != _NAME:
                raise ValueError(f"wick: the accelerator is wick, but the strategy has {device}")

        def get_device_stats(self, device: torch.device) -> dict[str, Any]:
            return dict(torch.get_device_module(_NAME).memory_stats())

        def teardown(self) -> None:
            pass

        def __reduce__(self) -> tuple[Any, ...]:
            return _new_accelerator, (on_cpu,)

    return WickAccelerator


def _new_accelerator(on_cpu: Any) -> Any:
    return _define_accelerator(on_cpu)()


def connect(initialise: Function, connector: Any, *args: Any, **kwargs: Any) -> None:
    known = _accelerators_of(connector)
    registry = getattr(known, "AcceleratorRegistry", None) or known.ACCELERATOR_REGISTRY
    if _NAME not in registry:
        registry.register(_NAME, _define_accelerator(known.CPUAccelerator), description=_NAME)
    initialise(connector, *args, **kwargs)


def choose_accelerator(set_flags: Function, connector: Any, *args: Any, **kwargs: Any) -> None:
    """Where there is no GPU, "auto" is the device, as it is for Accelerate."""
    set_flags(connector, *args, **kwargs)
    if connector._accelerator_flag == "auto" and connector._choose_auto_accelerator() == "cpu":
        # A strategy that is given as an object may have its device already.
        device = getattr(connector._strategy_flag, "_root_device", torch.device(_NAME))
        connector._accelerator_flag = _NAME if device.type == _NAME else "auto"


def choose_strategy(choose: Function, connector: Any) -> Any:
    chosen = choose(connector)
    if connector._accelerator_flag != _NAME or isinstance(chosen, str):
        return chosen
    return type(chosen)(device=connector._parallel_devices[0])


def choose_precision(choose: Function, connector: Any) -> Any:
    chosen = choose(connector)
    is_for_cuda = type(chosen).__name__ == "MixedPrecision" and chosen.device == "cuda"
    if connector._accelerator_flag != _NAME or not is_for_cuda:
        return chosen
    return type(chosen)(chosen.precision, _NAME)


def device_ids(of_strategy: Function, strategy: Any) -> Any:
    return None if strategy.root_device.type == _NAME else of_strategy(strategy)
