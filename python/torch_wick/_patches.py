"""Ways to change another package where it offers no hook."""

import functools
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[ModuleType], None]


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` is handed the original first. A release that lacks the name is left alone."""
    if (original := getattr(owner, name, None)) is None:
        return

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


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
            spec: Any = None if finder is self else finder.find_spec(name, path, target)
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
