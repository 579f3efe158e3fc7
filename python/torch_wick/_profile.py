"""Where the time of generated code goes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ._library import native


@dataclass(frozen=True)
class KernelTime:
    """The totals of all calls of one kernel at one size."""

    name: str
    extents: list[int]
    operators: list[str]
    calls: int
    seconds: float
    operations: float
    bytes: float

    @property
    def gflops(self) -> float:
        """Of matmuls and convolutions, counted as if they were computed directly."""
        return self.operations / self.seconds / 1e9 if self.seconds else 0.0

    @property
    def gigabytes_per_second(self) -> float:
        return self.bytes / self.seconds / 1e9 if self.seconds else 0.0


@dataclass(frozen=True)
class OperatorTime:
    """The totals of one operator's library calls and fallbacks."""

    name: str
    calls: int
    seconds: float


def _slowest_first(row: KernelTime | OperatorTime) -> float:
    return -row.seconds


@dataclass(repr=False)
class Profile:
    """The lists are filled when the block ends, with the slowest first."""

    kernels: list[KernelTime] = field(default_factory=list)
    pytorch_kernels: list[OperatorTime] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)

    def table(self, rows: int = 30) -> str:
        lines = [f"{'ms':>9} {'share':>6} {'calls':>6} {'GFLOP/s':>8} {'GB/s':>6}  kernel"]
        lines += [
            f"{k.seconds * 1e3:9.3f} {k.seconds / (self.seconds or 1):6.1%} {k.calls:6} "
            f"{k.gflops:8.0f} {k.gigabytes_per_second:6.1f}  {k.name} {k.extents}"
            for k in self.kernels[:rows]
        ]
        lines.append(f"{self.seconds * 1e3:9.3f} in all {len(self.kernels)} kernels")
        return "\n".join(lines)

    def __repr__(self) -> str:
        return self.table()


@contextmanager
def profile() -> Iterator[Profile]:
    """Time the kernels of the work that is recorded within the block, on any thread."""
    report = Profile()
    native.sync()
    native.start_profile()
    try:
        yield report
        native.sync()
    finally:
        kernels, operators = native.stop_profile()
        report.kernels = sorted((KernelTime(*row) for row in kernels), key=_slowest_first)
        report.pytorch_kernels = sorted((OperatorTime(*r) for r in operators), key=_slowest_first)
