"""Runs a benchmark's job where no other has been."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run_in_new_process(job: Callable[..., None], name: str, *arguments: object) -> None:
    """With an empty disk cache. The job gets the name and the arguments."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["WICK_CACHE_DIR"] = cache
        process = multiprocessing.get_context("spawn").Process(target=job, args=(name, *arguments))
        process.start()
        process.join()
    if process.exitcode != 0:
        raise SystemExit(f"{name} failed")
