import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_list_of_operators_is_current(tmp_path):
    page = tmp_path / "operators.md"
    subprocess.run([sys.executable, "-B", ROOT / "ops/generate.py", "--docs", page], check=True)
    *ours, release, calls = page.read_text().split("\n\n")
    *written, written_release, written_calls = (
        (ROOT / "docs/operators.md").read_text().split("\n\n")
    )
    assert ours == written, "run `make docs`"
    # The library calls come from PyTorch's list of operators, which each release changes.
    if release == written_release:
        assert calls == written_calls, "run `make docs`"
