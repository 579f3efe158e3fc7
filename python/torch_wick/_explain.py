"""What ran, what was compiled, and why."""

from collections.abc import Iterator
from contextlib import contextmanager

from ._advice import advise
from ._events import Call, Compile, Event, Events, Execution, Plans, grouped, seconds_of
from ._layout import Numbered, Paragraph, Report, Row, Section, SourceLine, Table, amount, duration
from ._library import native
from ._runtime import watching


def _milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:,.2f}"


def _mean(numbers: list[int]) -> str:
    return f"{round(sum(numbers) / len(numbers)):,}"


def _tally(events: list[Event], noun: str) -> str:
    return amount(len(events), noun) + (f" ({duration(seconds_of(events))})" if events else "")


def _execution_row(group: list[Execution]) -> Row:
    cause = group[0].cause
    if interpreted := sum(each.is_interpreted for each in group):
        cause += f" ({interpreted:,} small and new, so on PyTorch's kernels)"
    operators, kernels = [e.operators for e in group], [e.kernels for e in group]
    cells = [f"{len(group):,}", _mean(operators), _mean(kernels), _milliseconds(seconds_of(group))]
    return Row([*cells, cause], group[0].where)


def _compile_row(each: Compile) -> Row:
    numbers = [f"{number:,}" for number in (each.program, each.operators, each.kernels_compiled)]
    return Row([*numbers, _milliseconds(each.seconds), each.why], each.where)


def _call_table(title: str, calls: list[Call], most_rows: int) -> Table:
    rows = [
        Row(
            [f"{len(g):,}", _milliseconds(seconds_of(g)), f"{g[0].operator}: {g[0].reason}"],
            g[0].where,
        )
        for g in grouped(calls, lambda each: (each.operator, each.reason, each.where))
    ]
    return Table(title, ["count", "ms", "operator"], rows, most_rows)


class Explanation(Events, Report):
    """It is filled when the block ends."""

    @property
    def advice(self) -> list[str]:
        return advise(self)

    def _summary(self) -> str:
        counts = [
            _tally(self.executions, "execution"),
            _tally(self.compiles, "compile"),
            _tally(self.library_calls, "library call"),
            _tally(self.fallbacks, "fallback"),
        ]
        summary = f"wick: {', '.join(counts)}."
        if self.plans.count:
            summary += (
                f" New shapes of known programs took {amount(self.plans.count, 'plan')} and "
                f"{amount(self.plans.kernels_compiled, 'new kernel')} "
                f"({duration(self.plans.seconds)})."
            )
        if self.dropped:
            summary += f" There was no room for {amount(self.dropped, 'later event')}."
        return summary

    def _sections(self, rows: int) -> list[Section]:
        executions = grouped(self.executions, lambda each: (each.cause, each.where))
        tables = [
            Table(
                "Executions",
                ["count", "operators", "kernels", "ms", "cause"],
                [_execution_row(group) for group in executions],
                rows,
            ),
            Table(
                "Compiles",
                ["program", "operators", "new kernels", "ms", "why"],
                [_compile_row(each) for each in self.compiles],
                rows,
            ),
            _call_table("Library calls", self.library_calls, rows),
            _call_table("Fallbacks", self.fallbacks, rows),
        ]
        advice = self.advice
        return [
            Paragraph(self._summary()),
            *(table for table in tables if table.rows),
            Numbered("What would help most", advice)
            if advice
            else Paragraph("Nothing stands out."),
        ]

    def _fill(self) -> None:
        executions, compiles, calls, plans, self.dropped = native.stop_explaining()
        self.executions = [Execution(SourceLine(*line), *rest) for line, *rest in executions]
        self.compiles = [Compile(SourceLine(*line), *rest) for line, *rest in compiles]
        self.plans = Plans(*plans)
        for line, name, is_fallback, reason, seconds in calls:
            operator, _, cause = name.partition(": ")
            call = Call(SourceLine(*line), operator, is_fallback, cause or reason, seconds)
            (self.fallbacks if call.is_fallback else self.library_calls).append(call)


@contextmanager
def explain() -> Iterator[Explanation]:
    """Note each execution, compile, library call and fallback of the block, on any thread."""
    report = Explanation()
    with watching(native.start_explaining, report._fill):
        yield report
