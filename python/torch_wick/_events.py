"""What `explain()` finds."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from ._layout import SourceLine


@dataclass(frozen=True)
class Execution:
    """One run of pending work. Its time leaves out compiling."""

    where: SourceLine
    cause: str
    operators: int
    kernels: int
    # Whether it was small and new, and so ran on PyTorch's kernels.
    is_interpreted: bool
    seconds: float


@dataclass(frozen=True)
class Compile:
    """One new program. `where` is the call that differs from the nearest earlier program's."""

    where: SourceLine
    program: int
    nearest: int
    kind: str
    subject: str
    change: str
    operators: int
    kernels_compiled: int
    seconds: float

    @property
    def why(self) -> str:
        if self.kind == "new":
            return "no earlier program is like it"
        return f"since program {self.nearest}, {self.subject} {self.change}"


@dataclass(frozen=True)
class Call:
    """One use of PyTorch's kernel."""

    where: SourceLine
    operator: str
    is_fallback: bool
    reason: str
    seconds: float


@dataclass(frozen=True)
class Plans:
    """The totals of those that were made for new shapes of known programs."""

    count: int = 0
    kernels_compiled: int = 0
    seconds: float = 0.0


@dataclass(repr=False)
class Events:
    """In the order that they happened."""

    executions: list[Execution] = field(default_factory=list)
    compiles: list[Compile] = field(default_factory=list)
    library_calls: list[Call] = field(default_factory=list)
    fallbacks: list[Call] = field(default_factory=list)
    plans: Plans = Plans()
    # Events that there was no room for.
    dropped: int = 0


Event = TypeVar("Event", Execution, Compile, Call)


def seconds_of(events: Iterable[Event]) -> float:
    return sum(event.seconds for event in events)


def grouped(events: Iterable[Event], key: Callable[[Event], Hashable]) -> list[list[Event]]:
    """The largest group comes first."""
    groups: dict[Hashable, list[Event]] = {}
    for event in events:
        groups.setdefault(key(event), []).append(event)
    return sorted(groups.values(), key=len, reverse=True)
