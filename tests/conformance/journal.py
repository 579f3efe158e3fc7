"""Notes each test's outcome as it comes, so that a long run can be counted and resumed.

A line is an outcome, the seconds, the test, and perhaps a failure, between tabs. A test's last line
counts. One that was only "started" has ended its process, and is run again, as failures are.
"""

from collections import Counter
from pathlib import Path


class Journal:
    def __init__(self, path):
        self.path = Path(path)
        self.path.touch()

    def outcomes(self):
        lines = (line.split("\t") for line in self.path.read_text().splitlines())
        return {test: outcome for outcome, _, test, *_ in lines}

    def note(self, *fields):
        with self.path.open("a") as file:
            print(*fields, sep="\t", file=file)

    def pytest_collection_modifyitems(self, config, items):
        outcomes = self.outcomes()
        config.hook.pytest_deselected(
            items=[item for item in items if outcomes.get(item.nodeid) == "passed"]
        )
        left = [item for item in items if outcomes.get(item.nodeid) != "passed"]
        # New tests go first, so that one crash does not hold up the rest.
        items[:] = sorted(left, key=lambda item: item.nodeid in outcomes)

    def pytest_runtest_logstart(self, nodeid):
        self.note("started", 0, nodeid)

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            crash = getattr(report.longrepr, "reprcrash", None)
            failure = " ".join(crash.message.split()) if crash else ""
            self.note(report.outcome, f"{report.duration:.2f}", report.nodeid, failure)

    def pytest_terminal_summary(self, terminalreporter):
        counts = Counter(self.outcomes().values())
        summary = ", ".join(f"{count} {outcome}" for outcome, count in counts.items())
        terminalreporter.write_line(f"{self.path}: {summary}")
