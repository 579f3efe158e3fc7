"""Hardened services forbid a process to make its memory executable."""

import pytest

import processes

UNDER_THE_BAN = """
    import ctypes, sys, torch, torch_wick

    SET_MEMORY_DENY_WRITE_EXECUTE = 65
    if ctypes.CDLL(None).prctl(SET_MEMORY_DENY_WRITE_EXECUTE, 1, 0, 0, 0) != 0:
        print("unsupported")
        sys.exit()
    for mode in ("always", "never"):
        with torch_wick.options(compile=mode):
            x = torch.ones(2, device="wick") + 1
            try:
                torch_wick.sync()
            except RuntimeError as error:
                print(error)
            print(x.tolist())
"""


def test_the_error_names_the_cause_and_a_way_out_that_works():
    printed, _ = processes.run(UNDER_THE_BAN)
    if printed == "unsupported":
        pytest.skip("this ban came with Linux 6.3")
    error, *results = printed.splitlines()
    assert "forbidden executable memory" in error
    assert "WICK_COMPILE=never" in error
    assert results == ["[2.0, 2.0]"] * 2
