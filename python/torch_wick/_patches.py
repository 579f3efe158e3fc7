"""Ways to change another package where it offers no hook."""

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

Action = Callable[[ModuleType], None]


def is_on_device(value: object) -> bool:
    """For a tensor or a storage. Modes and subclasses do not see the question."""
    with torch._C.DisableTorchFunction():
        return isinstance(value, (torch.Tensor, torch.UntypedStorage)) and (
            value.device.type == "wick"
        )


def name_after(function: Any, owner: Any, name: str) -> None:
    """Pickle finds a function by its name, and must then find this very one."""
    if isinstance(owner, ModuleType):
        function.__module__, function.__qualname__ = owner.__name__, name
    else:
        function.__module__ = owner.__module__
        function.__qualname__ = f"{owner.__qualname__}.{name}"


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` is handed the original first. A release that lacks the name is left alone."""
    if (original := getattr(owner, name, None)) is None:
        return

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    name_after(wrapped, owner, name)
    # TorchScript would compile the original's source with this module's names.
    vars(wrapped)["__prepare_scriptable__"] = lambda: original
    setattr(owner, name, wrapped)


def rebind(name: str, original: object, replacement: object) -> None:
    """Reaches the modules that have already copied the name with `from ... import`."""
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # An ordinary look-up would make a lazy module load.
            names = object.__getattribute__(module, "__dict__")
            if names.get(name) is original:
                names[name] = replacement


def wrap_everywhere(module: ModuleType, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(module, name)
    wrap(module, name, wrapper)
    rebind(name, original, getattr(module, name))


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, action: Action) -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action(module)


class _Finder:
    def __init__(self) -> None:
        self.actions: dict[str, Action] = {}

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.actions:
            return None
        for finder in sys.meta_path:
            # Before Python 3.12 a finder may have only `find_module`.
            if finder is self or not hasattr(finder, "find_spec"):
                continue
            spec: Any = finder.find_spec(name, path, target)
            if spec is not None:
                # A folder that merely has the name is a namespace package, with no loader.
                spec.loader = spec.loader and _Loader(spec.loader, self.actions[name])
                found: ModuleSpec = spec
                return found
        return None


_finder = _Finder()


def when_imported(name: str, action: Action) -> None:
    """Acts on a module once something else has imported it, which may be never."""
    if (module := sys.modules.get(name)) is not None:
        action(module)
        return
    if not _finder.actions:
        sys.meta_path.insert(0, _finder)
    _finder.actions[name] = action
