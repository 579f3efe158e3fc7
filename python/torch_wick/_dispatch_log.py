"""Which way each ATen call took."""

import html
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ._library import native
from ._runtime import watching


@dataclass(frozen=True)
class DispatchedCall:
    """One line of the log. The calls that it is made of follow it, one level deeper."""

    depth: int
    route: str
    name: str
    arguments: str
    results: str
    remark: str

    def __str__(self) -> str:
        line = f"{self.route:<13}{'  ' * self.depth}{self.name}"
        line += f"({self.arguments})" if self.arguments else ""
        line += f" -> {self.results}" if self.results else ""
        return line + (f"  # {self.remark}" if self.remark else "")


@dataclass(repr=False)
class DispatchLog:
    """`calls` is filled when the block ends."""

    calls: list[DispatchedCall] = field(default_factory=list)

    def __repr__(self) -> str:
        return "\n".join(map(str, self.calls)) or "No call reached the device."

    def _repr_html_(self) -> str:
        return f'<pre style="white-space:pre;overflow:auto">{html.escape(repr(self))}</pre>'

    def _fill(self) -> None:
        self.calls = [DispatchedCall(*row) for row in native.stop_dispatch_log()]


@contextmanager
def trace_dispatch() -> Iterator[DispatchLog]:
    """Log each ATen call of this thread that reaches the device, in forward and backward."""
    log = DispatchLog()
    with watching(native.start_dispatch_log, log._fill):
        yield log
