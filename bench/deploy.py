#!/usr/bin/env python3
"""The suite's inference workloads as files, beside AOTInductor, ONNX Runtime and OpenVINO.

export  seconds from the module to its file, in a new process with empty caches; wick's is for one
        instruction set, and includes its check against eager
start   milliseconds to load the file and run it once, in a new process; for wick, all of wick-run,
        and for a peer, without Python's start and imports
step    median milliseconds, engines taking turns
peak    MiB of wick-run, beside those of its file and its arena

`wick-dynamic` takes any batch up to 64, and any length up to 512.
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from engines import Step, inference_step
from isolation import timed
from turns import take_turns
from workloads import WORKLOADS

SUFFIXES = {
    "aotinductor": ".pt2",
    "onnxruntime": ".onnx",
    "openvino": ".xml",
    "wick-file": ".wick",
    "wick-dynamic": ".any.wick",
}
IMPORTS = ["torch._dynamo", "torch._inductor.compile_fx", "torch.onnx", "timm", "transformers"]
WICK_RUN = Path(sys.executable).with_name("wick-run")
STARTS = 5
TOLERANCE = 1e-3


@torch.no_grad()
def export(name: str, engine: str, path: Path) -> float:
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["WICK_CACHE_DIR"] = f"{path}.cache"
    model, batch = WORKLOADS[name].build()
    if engine == "aotinductor":
        from torch._inductor import aoti_compile_and_package as package

        settings = {"package_path": str(path), "inductor_configs": {"freezing": True}}
        return timed(lambda: package(torch.export.export(model, (batch,)), **settings))  # type: ignore[arg-type]
    if engine == "onnxruntime":
        return timed(
            lambda: torch.onnx.export(model, (batch,), path, input_names=["x"], verbose=False)
        )
    if engine == "openvino":
        import openvino

        def convert() -> None:
            converted = openvino.convert_model(torch.export.export(model, (batch,)))
            converted.reshape(list(batch.shape))
            openvino.save_model(converted, path, compress_to_fp16=False)

        return timed(convert)
    import torch_wick

    isa = "avx512" if torch.cpu._is_avx512_supported() else "avx2"
    shapes = None
    if engine == "wick-dynamic":
        batch = torch.cat([batch, batch]) if len(batch) == 1 else batch
        shapes = [{0: torch.export.Dim.DYNAMIC(min=1, max=64)}]
        if not batch.is_floating_point():
            shapes[0][1] = torch.export.Dim.DYNAMIC(min=2, max=512)
    return timed(lambda: torch_wick.export(model, (batch,), path, dynamic_shapes=shapes, isa=[isa]))


def loader_of(engine: str) -> Callable[[Path], Step]:
    if engine == "aotinductor":
        from torch._inductor import aoti_load_package

        return lambda path: aoti_load_package(str(path))
    if engine == "onnxruntime":
        import onnxruntime

        def open_session(path: Path) -> Step:
            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            return lambda batch: torch.from_numpy(session.run(None, {"x": batch.numpy()})[0])

        return open_session
    if engine == "openvino":
        import openvino

        def compile_model(path: Path) -> Step:
            compiled = openvino.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
            return lambda batch: torch.from_numpy(compiled(batch.numpy())[0])

        return compile_model
    import torch_wick

    return torch_wick.load


def start(engine: str, path: Path) -> float:
    source = path.with_name("batch.npy")
    if engine.startswith("wick"):
        return timed(lambda: subprocess.run([WICK_RUN, path, source, "-o", os.devnull], check=True))
    load, batch = loader_of(engine), torch.from_numpy(np.load(source))
    return timed(lambda: load(path)(batch))


def memory(path: Path) -> str:
    command: list[Any] = [WICK_RUN, path, path.with_name("batch.npy"), "--bench"]
    printed = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    peak, arena = re.findall(r"([\d.]+) MiB", printed)
    return f"{peak} ({path.stat().st_size / 2**20:.1f} + {arena})"


@torch.no_grad()
def steps(name: str, paths: dict[str, Path], rounds: int) -> dict[str, float]:
    model, batch = WORKLOADS[name].build()
    expected: Tensor = model(batch)
    engines = {engine: loader_of(engine)(path) for engine, path in paths.items()}
    engines["wick-compile"] = inference_step("wick-compile", model, batch, "")
    for engine, step in engines.items():
        if (step(batch) - expected).norm() > TOLERANCE * expected.norm():
            raise SystemExit(f"{name}: {engine} disagrees with eager")
    return take_turns(engines, batch, rounds)


def main() -> None:
    names = [name for name, workload in WORKLOADS.items() if not workload.train]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=names)
    parser.add_argument("--engines", default=",".join(SUFFIXES))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    os.environ |= {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(IMPORTS)

    def apart(job: Callable[..., Any], *arguments: object) -> Any:
        with ProcessPoolExecutor(1, context) as process:
            return process.submit(job, *arguments).result()

    print(f"{'workload':14} {'engine':14} {'export':>8} {'start':>8} {'step':>8}  peak")
    for name in args.workloads:
        with tempfile.TemporaryDirectory() as scratch:
            paths = {each: Path(scratch, name + SUFFIXES[each]) for each in args.engines.split(",")}
            np.save(Path(scratch, "batch.npy"), WORKLOADS[name].build()[1].numpy())
            exports = {engine: apart(export, name, engine, path) for engine, path in paths.items()}
            os.sync()
            starts = np.median(
                [[apart(start, *each) for each in paths.items()] for _ in range(STARTS)], 0
            )
            times = apart(steps, name, paths, args.rounds)
            for (engine, path), first in zip(paths.items(), starts, strict=True):
                figures = f"{exports[engine]:8.1f} {1e3 * first:8.0f} {times[engine]:8.1f}"
                peak = memory(path) if engine.startswith("wick") else ""
                print(f"{name:14} {engine:14} {figures}  {peak}")
            print(f"{name:14} {'wick-compile':32} {times['wick-compile']:8.1f}", flush=True)


if __name__ == "__main__":
    main()
