"""Acts on other packages when they are imported, and imports none of them."""

import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

Action = Callable[[ModuleType], None]


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, actions: list[Action]) -> None:
        self._loader, self._actions = loader, actions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for action in self._actions:
            action(module)


class _Finder:
    def __init__(self) -> None:
        self.actions: dict[str, list[Action]] = {}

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
    _finder.actions.setdefault(name, []).append(action)


def has_submodule(package: ModuleType, name: str) -> bool:
    """`name` is the whole dotted name."""
    folders: Iterable[str] | None = getattr(package, "__path__", None)
    for part in name.split(".")[1:]:
        spec = PathFinder.find_spec(part, list(folders or ()))
        if spec is None:
            return False
        folders = spec.submodule_search_locations
    return True
