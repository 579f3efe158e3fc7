"""The machine's arithmetic peak, from a loop of nothing but multiply-adds. It needs `cc`."""

import ctypes
import functools
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

SOURCE = """
#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
#define CHAINS 12
typedef float Vector __attribute__((vector_size(BYTES)));

volatile Vector seed;

long multiply_and_add(long turns) {
  const Vector factor = seed, term = seed;
  Vector sums[CHAINS];
  for (int i = 0; i < CHAINS; ++i) sums[i] = seed;
  for (long turn = 0; turn < turns; ++turn)
    for (int i = 0; i < CHAINS; ++i) sums[i] = sums[i] * factor + term;
  for (int i = 0; i < CHAINS; ++i) seed = sums[i];
  return turns * CHAINS * BYTES / 2;
}
"""
TURNS = 5_000_000
TRIES = 8


@functools.cache
def _loop() -> Callable[[int], int]:
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "peak.so"
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, "-xc", "-", "-o", library], input=SOURCE.encode(), check=True)
        function = ctypes.CDLL(str(library)).multiply_and_add
    function.argtypes, function.restype = [ctypes.c_long], ctypes.c_long
    return function


def measured_peak() -> float:
    """Float32 operations a second, on PyTorch's number of threads."""
    loop, threads = _loop(), torch.get_num_threads()
    rates = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(TRIES):
            start = time.perf_counter()
            operations = sum(pool.map(loop, [TURNS] * threads))
            rates.append(operations / (time.perf_counter() - start))
    return max(rates)
