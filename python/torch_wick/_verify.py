"""Checks each program against PyTorch's kernels."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wick_backend._options import options

from ._layout import SourceLine, amount
from ._library import native
from ._reproduction import write_script
from ._runtime import watching


class VerificationError(RuntimeError):
    """Generated code differs from PyTorch's kernel. `script` reproduces that, if it is not None."""

    operator: str
    where: SourceLine
    script: Path | None = None


@dataclass(repr=False)
class Verified:
    """What was checked. It is filled when the block ends."""

    executions: int = 0
    operators: int = 0
    error: VerificationError | None = None

    def __repr__(self) -> str:
        work = f"{amount(self.operators, 'operator')} in {amount(self.executions, 'execution')}"
        return f"wick: checked {work} against PyTorch's kernels: " + (
            f"{self.error.operator} differs." if self.error else "no difference."
        )


def _error(finding: tuple[Any, ...], folder: Path | None) -> VerificationError:
    operator, problem, line, reproduction = finding
    where = SourceLine(*line)
    script = None
    try:
        if folder:
            folder.mkdir(parents=True, exist_ok=True)
        place = Path(tempfile.mkdtemp(prefix="wick-verify-", dir=folder))
        script = write_script(place, f"{operator} {problem}.", *reproduction)
        closing = f"This script reproduces it: {script}"
    except OSError as failure:
        closing = f"The script that reproduces it could not be written: {failure}"
    error = VerificationError(
        f"wick: {operator} {problem}.\nIt was called at {where.quoted()}\n{closing}"
    )
    error.operator, error.where, error.script = operator, where, script
    return error


@contextmanager
def verify(
    tolerance: float | None = None, folder: str | os.PathLike[str] | None = None
) -> Iterator[Verified]:
    """Compile all of the block's work, and run it on PyTorch's kernels too.

    The first difference raises VerificationError. `tolerance` is relative to a result's largest
    magnitude. The script that reproduces the difference goes into a new folder within `folder`.
    """
    if tolerance is not None and not 0 <= tolerance < float("inf"):
        raise ValueError(f"wick: the tolerance must be finite and not negative, not {tolerance}")
    parent = None if folder is None else Path(folder)
    report = Verified()

    def finish() -> None:
        report.executions, report.operators, finding = native.stop_verifying()
        if finding is not None:
            report.error = _error(finding, parent)
            # The library has raised a plain error at the read, only to leave the block.
            raise report.error from None

    with watching(lambda: native.start_verifying(tolerance), finish), options(compile="always"):
        yield report
