"""Runs Python code in a new process."""

import os
import subprocess
import sys
import textwrap


def start(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    """What it printed, and what it warned of."""
    printed, warned = process.communicate()
    assert process.returncode == 0, warned
    return printed.strip(), warned


def run(code, **environment):
    return finish(start(code, **environment))


def run_script(*arguments, **environment):
    """The finished process. It can import what the tests can."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment,
        capture_output=True,
        text=True,
    )


def run_two_ranks(script, *arguments):
    """Under torchrun, on the loopback interface."""
    place = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", *place]
    return run_script(*launcher, script, *arguments, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
