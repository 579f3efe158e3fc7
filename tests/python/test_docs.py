import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import processes

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOLDERS = ("bench", "cmake", "docs", "examples", "ops", "python", "scripts", "src", "tests")


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:`|^)make ([\w-]+)[` \n](?!\w)", page.read_text(), re.M)) <= {
        *targets
    }


def test_paths_that_the_manual_and_the_source_name_exist():
    sources = [
        file
        for folder in ("src", "python", "ops", "include")
        for file in (ROOT / folder).rglob("*")
        if file.suffix in (".h", ".cpp", ".py", ".yaml")
    ]
    named = rf"(?<![\w/.-])(?:{'|'.join(FOLDERS)})/[\w/-]*\.\w+"
    found = {path for file in PAGES + sources for path in re.findall(named, file.read_text())}
    assert len(found) > 20
    assert [
        path for path in found if not any((at / path).exists() for at in (ROOT, ROOT / "src"))
    ] == []


def test_getting_started_shows_the_example():
    example = (ROOT / "examples/getting_started.py").read_text()
    assert example.endswith(blocks("getting-started.md", "python")[0])


@pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="the listings are for AVX2")
def test_the_architectures_listings_are_real(tmp_path):
    (example,) = blocks("architecture.md", "python")
    processes.run(example, WICK_DUMP=tmp_path, WICK_COMPILE="always", WICK_ISA="avx2")
    dump = "".join(file.read_text() for file in tmp_path.rglob("*.txt"))
    listings = blocks("architecture.md", "text")
    assert len(listings) == 6
    for listing in listings:
        for part in listing.split("...\n"):
            assert part in dump
