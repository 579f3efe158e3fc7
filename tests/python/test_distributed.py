"""Two ranks under torchrun match the same run on CPU, as staged/ranks.py stages it."""

import json

import pytest

import processes
from staged import ranks


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    process = processes.run_two_ranks(ranks.__file__, folder)
    return process, [json.loads(path.read_text()) for path in sorted(folder.iterdir())]


@pytest.mark.parametrize("job", ranks.JOBS, ids=lambda job: job.__name__)
def test_two_ranks(job, run):
    process, reports = run
    assert len(reports) == 2, process.stderr
    # The second rank does not live to report the last job.
    for report in reports if job in ranks.COMPARED else reports[:1]:
        if failure := report.get(job.__name__, "an earlier job failed"):
            pytest.fail(failure)


def test_the_launcher_ends_cleanly(run):
    assert run[0].returncode == 0, run[0].stderr
