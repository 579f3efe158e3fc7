"""The command `wick-run`, and the .npy files that it reads and writes."""

import numpy as np
import pytest
import torch

from exporting import ISA, Exports, run_file, wick_run

ARRAY = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


@pytest.fixture(scope="module")
def doubler(tmp_path_factory):
    exports = Exports(tmp_path_factory.mktemp("doubler"))
    return exports.write(lambda x: 2 * x, torch.from_numpy(ARRAY))


@pytest.fixture
def attempt(doubler, tmp_path):
    """Runs it on what a function writes to a file."""

    def run(write):
        with (tmp_path / "x.npy").open("wb") as file:
            write(file)
        return wick_run(doubler, tmp_path / "x.npy", "-o", tmp_path / "y.npy")

    return run


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["<f4", ">f4"])
def test_it_reads_all_that_numpy_writes(attempt, tmp_path, version, order, dtype):
    array = ARRAY.astype(dtype, order=order)
    assert attempt(lambda file: np.lib.format.write_array(file, array, version)).returncode == 0
    assert np.array_equal(np.load(tmp_path / "y.npy"), 2 * ARRAY)


def test_every_dtype_and_rank_makes_the_round_trip(exports):
    dtypes = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")
    shapes = [(), (3,), (0, 2), (2, 1, 3)] * 3
    inputs = [
        torch.randint(5, shape).to(getattr(torch, dtype))
        for dtype, shape in zip(dtypes, shapes, strict=False)
    ]
    path = exports.write(lambda *all: [x.clone() for x in all], *inputs)
    torch.testing.assert_close(run_file(path, inputs, len(inputs)), inputs, rtol=0, atol=0)


def cut(length):
    def write(file):
        np.save(file, ARRAY)
        file.truncate(length)

    return write


def promise(file):
    header = {"descr": "<f4", "fortran_order": False, "shape": (2**40, 2**40)}
    np.lib.format.write_array_header_1_0(file, header)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda f: np.save(f, ARRAY.astype(float)),
            "must be float32[2, 3, 4], not float64[2, 3, 4]",
        ),
        (lambda f: np.save(f, ARRAY[:, :2]), "axis 1 of input 'x' must be 3, not 2"),
        (
            lambda f: np.save(f, ARRAY.astype(complex)),
            "'<c16', and the model takes float32[2, 3, 4]",
        ),
        (lambda f: np.save(f, np.array([{}])), "has the dtype '|O'"),
        (lambda f: np.save(f, np.zeros(2, [("a", "f4")])), "has the dtype 'records'"),
        (lambda f: np.savez(f, ARRAY), "is an archive"),
        (lambda f: f.write(b"1, 2, 3\n"), "is not a .npy file"),
        (cut(0), "is not a .npy file"),
        *((cut(length), "is truncated") for length in (7, 9, 60, 200)),
        (promise, "is truncated"),
    ],
)
def test_a_wrong_input_is_refused_with_the_cause(attempt, tmp_path, write, message):
    finished = attempt(write)
    assert finished.returncode == 1
    assert message in finished.stderr
    assert not (tmp_path / "y.npy").exists()


def test_it_describes_and_times_a_file(doubler):
    described = wick_run("--info", doubler).stdout
    assert f"code    {ISA} (in use)" in described
    assert "input   x: float32[2, 3, 4]\noutput  output: float32[2, 3, 4]" in described
    assert f"runs with {ISA}" in wick_run(doubler, "--bench", "--threads=1").stdout


def test_mistakes_in_the_command(doubler, tmp_path):
    np.save(x := tmp_path / "x.npy", ARRAY)
    for arguments, status, message in (
        ((), 2, "name a .wick file"),
        ((doubler, "--fast"), 2, "no option --fast"),
        ((doubler, "--threads", "two"), 2, "a positive number, not 'two'"),
        ((doubler, x), 2, "a file for each output after -o (output: float32[2, 3, 4])"),
        ((doubler, "-o", tmp_path / "y"), 2, "a file for each input (x: float32[2, 3, 4])"),
        ((doubler, x, "-o", x), 2, "would overwrite"),
        ((doubler, x, "-o", doubler), 2, "would overwrite"),
        ((doubler, tmp_path / "z", "-o", tmp_path / "y"), 1, "No such file"),
        ((doubler, x, "-o", tmp_path / "z" / "y"), 1, "cannot write"),
        ((x, "--info"), 1, "is not a model from torch_wick.export"),
        ((tmp_path, "--info"), 1, "is not a regular file"),
    ):
        finished = wick_run(*arguments)
        assert (finished.returncode, message in finished.stderr) == (status, True), finished.stderr
    assert np.array_equal(np.load(x), ARRAY)
