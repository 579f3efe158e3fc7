"""Runs clang-tidy on many files as a few translation units.

Nearly all of clang-tidy's time goes to the headers of PyTorch and the standard library, so files
with the same flags are pasted together and pay for those once. They are pasted, not included,
because some checks look only at the main file. A file that a batch blames is checked again alone,
so a report has the right lines and a clash between two files costs only time.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from bisect import bisect_right
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path

CONFIG = Path(__file__).resolve().parents[1] / ".clang-tidy"
# A macro's definition makes readability-duplicate-include forget the includes above it.
SEPARATOR = "#define WICK_NEXT_FILE\n#undef WICK_NEXT_FILE\n"
LOCATION = re.compile(r"^(\S[^:\n]*):(\d+):\d+: (error|note): ", re.MULTILINE)
COMMENT_OR_STRING = re.compile(r'//.*|R"(\w*)\((?s:.*?)\)\1"|\'(?:\\.|[^\'])\'|"(?:\\.|[^"])*"')
PRIVATE_PART = re.compile(r"^namespace \{$(.*?)^\}  // namespace$", re.MULTILINE | re.DOTALL)
# In formatted code, a declaration starts its line, and its name comes before any of these marks.
DECLARATION = re.compile(
    r"^(?!template|static_assert|[A-Z_]+\()\w.*?(\w+)(?: final)?(?:[({;]| [={:])", re.MULTILINE
)
# Local variables are lower-case, and hide another file's name without harm.
OUTER_NAME = re.compile(r"(?<![\w.:])(?<!->)(k?[A-Z]\w*|\w+(?=[(<]))")
ENTRY_POINT = re.compile(r"\bint (main|LLVMFuzzerTestOneInput)\(")
USING = re.compile(r"^(using (?:[\w:]+::)?(\w+)(?: = .*)?;)", re.MULTILINE)
PLAIN_ENUM = re.compile(r"^enum (?!class)[^{]*\{([^}]*)\}", re.MULTILINE)
# Only the compiler that made it can read it, and it would hide a missing include.
PRECOMPILED = re.compile(r" -Winvalid-pch -include \S+cmake_pch\.hxx")
INCLUDE = re.compile(r'^#include "(.*)"', re.MULTILINE)


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    folder: str  # Where the flags' relative paths start.
    text: str
    private_names: set[str]
    outer_names: set[str]
    header_names: set[str]
    usings: set[tuple[str, str]]  # Each with the name that it declares.
    has_idle_using: bool

    def redeclares_header_of(self, other: "Source") -> bool:
        borrowed = {name for line, name in self.usings if "=" not in line}
        return bool((self.private_names - borrowed) & other.header_names)

    def clashes_with(self, other: "Source") -> bool:
        # Another file's use of the name would hide an idle one from misc-unused-using-decls.
        if self.has_idle_using or other.has_idle_using:
            return True
        if self.redeclares_header_of(other) or other.redeclares_header_of(self):
            return True
        shared = self.private_names & other.outer_names | other.private_names & self.outer_names
        return bool(shared - {name for _, name in self.usings & other.usings})


def declared_in(text: str) -> set[str]:
    code = COMMENT_OR_STRING.sub("", text)
    return {*DECLARATION.findall(code), *re.findall(r"\w+", " ".join(PLAIN_ENUM.findall(code)))}


@cache
def declared_in_headers(path: Path, folders: tuple[Path, ...]) -> set[str]:
    """By the project's own headers that the file includes, directly or not."""
    names: set[str] = set()
    for name in INCLUDE.findall(path.read_text()):
        for header in filter(Path.exists, (folder / name for folder in (path.parent, *folders))):
            names |= declared_in(header.read_text()) | declared_in_headers(header, folders)
    return names


def read_source(entry: dict[str, str]) -> Source:
    path = Path(entry["file"])
    words = shlex.split(PRECOMPILED.sub("", entry["command"]))
    text = path.read_text()
    code = COMMENT_OR_STRING.sub("", text)
    folders = tuple(Path(word[2:]) for word in words if word.startswith("-I"))
    usings = set(USING.findall(code))
    private = declared_in("".join(PRIVATE_PART.findall(text))) | {name for _, name in usings}
    private |= set(ENTRY_POINT.findall(code))
    unqualified = set(re.findall(r"(?<![\w.:])(?<!->)\w+", code))
    return Source(
        path=path,
        flags=tuple(words[1 : words.index("-o")]),
        folder=entry["directory"],
        text=text,
        private_names=private,
        outer_names=private | set(OUTER_NAME.findall(code)),
        header_names=declared_in_headers(path, folders),
        usings=usings,
        has_idle_using=any(name not in unqualified for _, name in usings),
    )


def make_batches(sources: list[Source]) -> list[list[Source]]:
    """No file in a batch mentions what another declares for itself."""
    groups: dict[object, list[list[Source]]] = defaultdict(list)
    for source in sources:
        # The lowerings have the bridge's flags, but not its heavy headers.
        batches = groups[source.flags, "torch" in source.path.parts[-3:]]
        fitting = (batch for batch in batches if not any(map(source.clashes_with, batch)))
        if batch := next(fitting, None):
            batch.append(source)
        else:
            batches.append([source])
    return [batch for batches in groups.values() for batch in batches]


def clang_tidy(path: Path, batch: list[Source]) -> str:
    """Its complaints, which are empty if it has none."""
    folders = sorted({f"-iquote{source.path.parent}" for source in batch})
    result = subprocess.run(
        ["clang-tidy", "--quiet", f"--config-file={CONFIG}", path, "--", *batch[0].flags, *folders,
         "-fno-caret-diagnostics", "-ferror-limit=0"],
        cwd=batch[0].folder,
        capture_output=True,
        text=True,
    )  # fmt: skip
    if result.returncode == 0:
        return ""
    return result.stdout or f"{path}: clang-tidy failed\n{result.stderr}"


def check(batch: list[Source]) -> list[str]:
    """The complaints about these files and their headers."""
    if len(batch) < 2:
        return [report for source in batch if (report := clang_tidy(source.path, batch))]
    pieces = [f"{source.text}\n{SEPARATOR}" for source in batch]
    with tempfile.NamedTemporaryFile("w", suffix=".cpp") as pasted:
        pasted.write("".join(pieces))
        pasted.flush()
        report = clang_tidy(Path(pasted.name), batch)
    if not report:
        return []

    ends = list(accumulate(piece.count("\n") for piece in pieces))
    errors = [match for match in LOCATION.finditer(report) if match[3] == "error"]
    compiles = "[clang-diagnostic-error]" not in report
    # Where a clash shows in a header, only a note names the file that causes it.
    places = errors if compiles else LOCATION.finditer(report)
    blamed = {bisect_right(ends, int(match[2]) - 1) for match in places if match[1] == pasted.name}
    alone = [complaint for i in sorted(blamed) for complaint in check([batch[i]])]
    if errors and compiles:
        stops = [match.start() for match in errors[1:]] + [len(report)]
        in_headers = [
            report[match.start() : stop]
            for match, stop in zip(errors, stops, strict=True)
            if match[1] != pasted.name and not any(match[0] in complaint for complaint in alone)
        ]
        return alone + in_headers
    # Checks are not reliable on code that does not compile, so the others get another run.
    print(f"tidy: {len(batch)} files do not compile as one: {report.splitlines()[0]}", flush=True)
    others = [source for i, source in enumerate(batch) if i not in blamed]
    if blamed:
        return alone + check(others)
    return check(others[::2]) + check(others[1::2])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    database = json.loads((arguments.build / "compile_commands.json").read_text())
    entries = {Path(entry["file"]).resolve(): entry for entry in database}
    if unknown := [str(file) for file in arguments.files if file.resolve() not in entries]:
        parser.error(f"no CMake target compiles {', '.join(unknown)}")
    batches = make_batches([read_source(entries[file.resolve()]) for file in arguments.files])
    print(f"tidy: {len(arguments.files)} files in {len(batches)} batches", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        reports = [report for reports in pool.map(check, batches) for report in reports]
    print(end="".join(dict.fromkeys(reports)))
    return 1 if reports else 0


if __name__ == "__main__":
    sys.exit(main())
