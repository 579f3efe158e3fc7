"""Times engines in one process. They take turns, so that the machine's drift hits all."""

import statistics
import time

from torch import Tensor

from engines import Step

TURN_SECONDS = 0.4
# The last engine's threads spin for a while.
SETTLE_SECONDS = 0.25


def take_turns(steps: dict[str, Step], batch: Tensor, rounds: int) -> dict[str, float]:
    """Each one's median milliseconds."""
    medians: dict[str, list[float]] = {engine: [] for engine in steps}
    for _ in range(rounds):
        for engine, step in steps.items():
            time.sleep(SETTLE_SECONDS)
            times: list[float] = []
            while len(times) < 2 or sum(times) < TURN_SECONDS:
                start = time.perf_counter()
                step(batch)
                times.append(time.perf_counter() - start)
            medians[engine].append(1e3 * statistics.median(times))
    return {engine: statistics.median(each) for engine, each in medians.items()}
