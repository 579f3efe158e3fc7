"""Where the time of generated code goes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from ._layout import Paragraph, Report, Row, Section, Table, amount, duration
from ._library import native
from ._runtime import watching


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
    arithmetic_seconds: float = 0.0
    memory_seconds: float = 0.0

    @property
    def floor_seconds(self) -> float:
        """The least that it could take, at the peaks of arithmetic and of memory."""
        return max(self.arithmetic_seconds, self.memory_seconds)

    @property
    def excess_seconds(self) -> float:
        return self.seconds - self.floor_seconds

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
class Profile(Report):
    """The lists are filled when the block ends, with the slowest first."""

    kernels: list[KernelTime] = field(default_factory=list)
    pytorch_kernels: list[OperatorTime] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(kernel.seconds for kernel in self.kernels)

    @property
    def floor_seconds(self) -> float:
        return sum(kernel.floor_seconds for kernel in self.kernels)

    @property
    def furthest_from_floor(self) -> list[KernelTime]:
        """The kernels, with those first that have most to gain."""
        return sorted(self.kernels, key=lambda kernel: -kernel.excess_seconds)

    def _sections(self, rows: int) -> list[Section]:
        total = self.seconds + sum(each.seconds for each in self.pytorch_kernels)

        def times(each: KernelTime | OperatorTime) -> list[str]:
            return [
                f"{each.seconds * 1e3:.3f}",
                f"{each.seconds / (total or 1):.1%}",
                f"{each.calls}",
            ]

        def kernel_row(each: KernelTime) -> Row:
            rates = [
                f"{each.gflops:.0f}" if each.operations else "",
                f"{each.gigabytes_per_second:.1f}",
            ]
            bound = "arithmetic" if each.arithmetic_seconds > each.memory_seconds else "memory"
            floor = [f"{each.floor_seconds * 1e3:.3f}", bound]
            return Row([*times(each), *floor, *rates, f"{each.name} {each.extents}"])

        headings = ["ms", "share", "calls"]
        generated = Table(
            f"Generated code: {duration(self.seconds)} in {amount(len(self.kernels), 'kernel')},"
            f" over a floor of {duration(self.floor_seconds)}",
            [*headings, "floor", "bound", "GFLOP/s", "GB/s", "kernel"],
            [kernel_row(each) for each in self.furthest_from_floor],
            rows,
        )
        others = Table(
            f"PyTorch's kernels: {duration(total - self.seconds)}",
            [*headings, "operator"],
            [Row([*times(each), each.name]) for each in self.pytorch_kernels],
            rows,
        )
        return [each for each in (generated, others) if each.rows] or [Paragraph("No kernel ran.")]

    def _fill(self) -> None:
        kernels, operators = native.stop_profile()
        self.kernels = sorted((KernelTime(*row) for row in kernels), key=_slowest_first)
        self.pytorch_kernels = sorted((OperatorTime(*row) for row in operators), key=_slowest_first)

    def table(self, rows: int = 30) -> str:
        return self.text(rows)


@contextmanager
def profile() -> Iterator[Profile]:
    """Time the kernels of the work that is recorded within the block, on any thread."""
    report = Profile()
    with watching(native.start_profile, report._fill):
        yield report
