"""How a name in another package is replaced. `_wrappers.py` lists the names."""

import functools
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from types import MethodType, ModuleType
from typing import Any

import torch

from ._import_hooks import has_submodule, when_imported

Function = Callable[..., Any]
# From the original to what takes its place.
Replace = Callable[[Any], Any]


def is_on_device(value: object) -> bool:
    """For a tensor or a storage. Modes and subclasses do not see the question."""
    with torch._C.DisableTorchFunction():
        return isinstance(value, (torch.Tensor, torch.UntypedStorage)) and (
            value.device.type == "wick"
        )


def function(wrapper: Function) -> Replace:
    """`wrapper` is handed the original first, here and below."""

    def replace(original: Function) -> Function:
        @functools.wraps(original)
        def wrapped(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        # TorchScript would compile the original's source with this module's names.
        vars(wrapped)["__prepare_scriptable__"] = lambda: original
        return wrapped

    return replace


def getter(wrapper: Function) -> Replace:
    return lambda original: property(function(wrapper)(original.fget), doc=original.__doc__)


def on_device(wrapper: Function) -> Function:
    """It applies only if the first argument is the device's."""

    def choose(original: Function, *args: Any, **kwargs: Any) -> Any:
        if args and is_on_device(args[0]):
            return wrapper(original, *args, **kwargs)
        return original(*args, **kwargs)

    return choose


class _Method:
    """Equals the method that it replaces, which may be a key in a `__torch_function__` table."""

    def __init__(self, original: Function, wrapper: Function) -> None:
        functools.update_wrapper(self, original)
        self._original, self._wrapper, self._name = original, wrapper, original.__name__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_dynamo_compiling() and isinstance(args[0], torch.Tensor):
            # Dynamo knows a tensor's methods by name, and an older one in no other way.
            return getattr(args[0], self._name)(*args[1:], **kwargs)
        return self._wrapper(self._original, *args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else MethodType(self, instance)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> str:
        name: str = vars(self)["__qualname__"]
        return name


def device_method(wrapper: Function) -> Replace:
    return lambda original: _Method(original, on_device(wrapper))


def _name_after(replacement: Any, owner: Any, name: str) -> None:
    """Pickle finds a function by its name, and must then find this very one."""
    if isinstance(owner, ModuleType):
        replacement.__module__, replacement.__qualname__ = owner.__name__, name
    elif not isinstance(replacement, property):
        replacement.__module__ = owner.__module__
        replacement.__qualname__ = f"{owner.__qualname__}.{name}"


def _rebind(name: str, original: object, replacement: object) -> None:
    for module in list(sys.modules.values()):
        if issubclass(type(module), ModuleType):
            # An ordinary look-up would make a lazy module load.
            names = object.__getattribute__(module, "__dict__")
            if names.get(name) is original:
                names[name] = replacement


def _is_installed(package: ModuleType) -> bool:
    """A folder of the user's may have the same name as a package."""
    file = Path(getattr(package, "__file__", None) or "")
    found = metadata.distributions(name=package.__name__)
    return any(file.parent == each.locate_file(package.__name__) for each in found)


@dataclass(frozen=True)
class Wrapper:
    module: str
    name: str  # A function, or `Class.attribute`.
    replace: Replace
    reason: str
    # Whether to reach the modules that have already copied the name with `from ... import`.
    is_copied: bool = False
    # The name is in whichever module defines this. It may be private, and move.
    beside: str | None = None

    def owner_in(self, module: ModuleType) -> Any:
        """The module or class that has the name, or None."""
        owner: Any = module
        if self.beside is not None:
            owner = sys.modules.get(getattr(getattr(module, self.beside, None), "__module__", ""))
        *path, last = self.name.split(".")
        for step in path:
            owner = getattr(owner, step, None)
        return owner if hasattr(owner, last) else None

    def install(self) -> None:
        package = self.module.partition(".")[0]
        if package != self.module and self.module not in sys.modules:
            when_imported(package, self._expect_module)
        when_imported(self.module, self._apply)

    def _expect_module(self, package: ModuleType) -> None:
        if not has_submodule(package, self.module):
            self._warn()

    def _apply(self, module: ModuleType) -> None:
        if (owner := self.owner_in(module)) is None:
            if self.beside is None or _is_installed(module):
                self._warn()
            return
        name = self.name.rpartition(".")[2]
        original = getattr(owner, name)
        replacement = self.replace(original)
        _name_after(replacement, owner, name)
        setattr(owner, name, replacement)
        if self.is_copied:
            _rebind(name, original, replacement)

    def _warn(self) -> None:
        warnings.warn(
            f"wick: this release of {self.module.partition('.')[0]} has no "
            f"{self.module}.{self.name}, which wick wraps, so the following may hold on the "
            f"device. {self.reason} Upgrade wick, or use an older release of that package.",
            stacklevel=1,
        )
