"""The suite's plans divide among 16 threads, as wick-opt foretells it."""

import re
import subprocess
import sys
from pathlib import Path

import torch_wick
from engines import inference_step, training_step
from torch_wick import scaling
from workloads import WORKLOADS

TARGET = 70
ISAS = ("avx2", "avx512")
# A convolutional network at batch 1, a transformer and a training step. `make forecasts` has all.
SHARE = ("resnet50", "minilm", "train-conv3d")
# These miss the target, and must get no worse. Their average kernel leaves each of 16 threads only
# a few microseconds, of which meeting the others takes a part.
SHORT = {("mobilenetv3", "avx512"): 62, ("train-mlp", "avx2"): 67, ("train-mlp", "avx512"): 52}


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        metafunc.parametrize("name", WORKLOADS if metafunc.config.option.everything else SHARE)


def graph_of_a_step(name, folder, monkeypatch):
    workload = WORKLOADS[name]
    model, batch = workload.build()
    if workload.train:
        step = training_step("wick", model)
        with torch_wick.options(compile="never"):
            step(batch)
    else:
        step = inference_step("wick", model, batch, "")
    monkeypatch.setenv("WICK_DUMP", str(folder))
    step(batch)
    return max(folder.glob("*/*-lowered.txt"), key=lambda path: path.stat().st_size)


def efficiency(graph, isa):
    command = [Path(sys.executable).with_name("wick-opt"), "--threads=16", f"--isa={isa}", graph]
    forecast = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return int(re.search(r"efficiency: (\d+)%", forecast)[1])


def test_predicted_efficiency(name, always, tmp_path, monkeypatch):
    graph = graph_of_a_step(name, tmp_path, monkeypatch)
    found = {isa: efficiency(graph, isa) for isa in ISAS}
    assert all(found[isa] >= SHORT.get((name, isa), TARGET) for isa in ISAS), found


def test_the_benchmark_times_each_number_of_threads_in_both_ways(capsys, default_threads):
    scaling.main(["encoder", "--threads=3", "--seconds=0", "--rounds=1"])
    rows = [line.split()[1:3] for line in capsys.readouterr().out.splitlines()[1:]]
    assert rows == [[way, count] for way in ("within", "across") for count in "123"]
    assert torch_wick.metrics()["kernel_launches"] > 0
