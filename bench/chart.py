"""Draws each engine's speed on each workload, relative to eager's."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

COLOURS = {
    "eager-nhwc": "#b5b5b5",
    "inductor": "#4477aa",
    "inductor-max": "#66ccee",
    "onnxruntime": "#228833",
    "openvino": "#ccbb44",
    "wick": "#cc3311",
    "wick-compile": "#ee7733",
}


def draw(speedups: Mapping[str, Mapping[str, float]], path: Path) -> None:
    """`speedups` is by workload and then by engine. The path's suffix chooses the format."""
    # The engines' processes import this module, and must not pay for matplotlib.
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    axes = figure.subplots()
    width = 0.8 / max(len(COLOURS.keys() & row.keys()) for row in speedups.values())
    bars: dict[str, Any] = {}
    for place, row in enumerate(speedups.values()):
        engines = [engine for engine in COLOURS if engine in row]
        for i, engine in enumerate(engines):
            centre = place + (i - (len(engines) - 1) / 2) * width
            bars[engine] = axes.bar(centre, row[engine], width, color=COLOURS[engine])
    axes.axhline(1, color="black", linewidth=0.8)
    axes.set_xticks(range(len(speedups)), list(speedups), rotation=25, ha="right")
    axes.set_ylabel("Speed of a step over eager's")
    axes.spines[["top", "right"]].set_visible(False)
    shown = [engine for engine in COLOURS if engine in bars]
    figure.legend([bars[e] for e in shown], shown, loc="outside upper center", ncols=len(shown))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
