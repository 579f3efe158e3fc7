"""What the reports are made of. Each prints as text in a terminal, and as HTML in a notebook."""

import html
import linecache
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

_WIDTH = 100
_USUAL_ROWS = 15
_LONGEST_CODE = 72


def amount(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.1f} ms"


def _printable(text: str) -> str:
    """A file's name or contents must not steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


@dataclass(frozen=True)
class SourceLine:
    """The innermost frame outside PyTorch and wick. `file` is empty if there was none."""

    file: str
    line: int
    function: str

    @property
    def code(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def package(self) -> str | None:
        """The installed package that it is in, if any."""
        _, found, rest = self.file.rpartition("-packages/")
        return rest.partition("/")[0] if found else None

    def __str__(self) -> str:
        if not self.file:
            return "an unknown line"
        file = self.file.rpartition("-packages/")[2].removeprefix(f"{Path.cwd()}/")
        return f"{file}:{self.line}"

    def quoted(self) -> str:
        code = self.code
        if len(code) > _LONGEST_CODE:
            code = code[: _LONGEST_CODE - 3] + "..."
        return f"{self}  {code}".rstrip()


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    # It goes under the last cell.
    where: SourceLine | None = None


@dataclass(frozen=True)
class Table:
    """All columns but the last hold numbers."""

    title: str
    headings: Sequence[str]
    rows: Sequence[Row]
    most_rows: int

    def _shown(self) -> Sequence[Row]:
        return self.rows[: self.most_rows]

    def _rest(self) -> str:
        hidden = len(self.rows) - self.most_rows
        return f"and {hidden:,} more" if hidden > 0 else ""

    def text(self) -> str:
        rows = [Row(self.headings), *self._shown()]
        widths = [max(len(row.cells[i]) for row in rows) for i in range(len(self.headings) - 1)]
        indent = " " * (sum(widths) + 2 * len(widths) + 2)
        lines = [self.title]
        for row in rows:
            numbers = "".join(f"  {c:>{w}}" for c, w in zip(row.cells, widths, strict=False))
            lines += _wrapped(row.cells[-1], numbers + "  ")
            if row.where and row.where.file:
                lines.append(f"{indent}  {_printable(row.where.quoted())}")
        return "\n".join([*lines, indent + self._rest()] if self._rest() else lines)

    def html(self) -> str:
        def line(row: Row, tag: str) -> str:
            *numbers, words = map(html.escape, row.cells)
            if row.where and row.where.file:
                words += f"<br><code>{html.escape(row.where.quoted())}</code>"
            cells = "".join(f'<{tag} style="text-align:right">{n}</{tag}>' for n in numbers)
            return f'<tr>{cells}<{tag} style="text-align:left">{words}</{tag}></tr>'

        body = line(Row(self.headings), "th") + "".join(line(r, "td") for r in self._shown())
        return f"<h4>{html.escape(self.title)}</h4><table>{body}</table>{self._rest()}"


@dataclass(frozen=True)
class Numbered:
    title: str
    items: Sequence[str]

    def text(self) -> str:
        items = (_wrapped(item, f"  {i}. ") for i, item in enumerate(self.items, 1))
        return "\n".join([self.title, *(line for lines in items for line in lines)])

    def html(self) -> str:
        items = "".join(f"<li>{html.escape(item)}</li>" for item in self.items)
        return f"<h4>{html.escape(self.title)}</h4><ol>{items}</ol>"


@dataclass(frozen=True)
class Paragraph:
    words: str

    def text(self) -> str:
        return "\n".join(_wrapped(self.words, ""))

    def html(self) -> str:
        return f"<p>{html.escape(self.words)}</p>"


Section = Table | Numbered | Paragraph


class Report(ABC):
    @abstractmethod
    def _sections(self, rows: int) -> list[Section]: ...

    def text(self, rows: int = _USUAL_ROWS) -> str:
        """With up to so many rows in each table."""
        return "\n\n".join(section.text() for section in self._sections(rows))

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return "".join(section.html() for section in self._sections(_USUAL_ROWS))


def _wrapped(words: str, lead: str) -> list[str]:
    return textwrap.wrap(
        _printable(words),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )
