"""`python -m torch_wick`."""

import re

import pytest
import torch

from torch_wick import __main__ as command


def test_it_prints_the_facts_and_checks_itself(capsys):
    assert command.main([]) == 0
    facts = dict(re.split("  +", line) for line in capsys.readouterr().out.splitlines())
    assert facts["PyTorch"] == torch.__version__
    assert facts["threads"] == str(torch.get_num_threads())
    assert re.fullmatch(r"\d+\.\d+\.\S+", facts["LLVM"])
    assert re.fullmatch(
        r"(sse2|avx2|avx512|neon): \d+ registers of \d+ bits", facts["instructions"]
    )
    assert re.fullmatch(r".+: [\d,]+ kernels?, [\d.]+ MiB", facts["disk cache"])
    assert facts["fast numerics"].startswith("ok: ")
    assert facts["exact numerics"].startswith("ok: ")


def test_a_failed_check_is_shown_and_sets_the_status(capsys, monkeypatch):
    monkeypatch.setattr(command, "_gradients", lambda *_: torch.rand(3))
    assert command.main([]) == 1
    assert "fast numerics   FAILED: Tensor-likes are not close" in capsys.readouterr().out


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WICK_CACHE_DIR", str(tmp_path))
    for name, contents in {"a.wick": "code", "b.wick": "", "notes.txt": "mine"}.items():
        (tmp_path / name).write_text(contents)
    return tmp_path


def test_clearing_the_cache_removes_only_kernels(folder, capsys):
    assert command.main(["--clear-cache"]) == 0
    before, after = capsys.readouterr().out.splitlines()
    assert f"{folder}: 2 kernels" in before
    assert f"{folder}: 0 kernels" in after
    assert [file.name for file in folder.iterdir()] == ["notes.txt"]


def test_a_folder_that_others_can_write_is_left_alone(folder, capsys):
    folder.chmod(0o777)
    assert command.main(["--clear-cache"]) == 1
    assert "not usable" in capsys.readouterr().out
    assert len(list(folder.iterdir())) == 3
