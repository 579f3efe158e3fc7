"""scripts/tidy.py reports planted faults in the files that it pastes together."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/tidy.py"

FILES = {
    "header.h": "#pragma once\nnamespace n { int f(); }\ninline int* in_header() { return 0; }\n",
    "clean.cpp": '#include "header.h"\n',
    "null.cpp": '#include "header.h"\n\nint* null() { return 0; }\n',
    "twice.cpp": '#include "header.h"\n#include "header.h"\n',
    "idle.cpp": '#include "header.h"\nusing n::f;\n',
    "user.cpp": '#include "header.h"\nusing n::f;\nint user() { return f(); }\n',
    "first.cpp": "static int same() { return 1; }\n",
    "second.cpp": "static int same() { return 2; }\n",
}


@pytest.mark.parametrize(
    ("names", "faults"),
    [
        (["first", "second"], []),
        (["clean", "user"], ["header.h:3"]),
        (["clean", "null", "twice"], ["header.h:3", "null.cpp:3", "twice.cpp:2"]),
        (["idle", "user"], ["header.h:3", "idle.cpp:2"]),
        (["first", "second", "null"], ["header.h:3", "null.cpp:3"]),
    ],
)
def test_faults_are_reported_at_their_own_lines(tmp_path, names, faults):
    folder = tmp_path / "src"
    folder.mkdir()
    for name, text in FILES.items():
        (folder / name).write_text(text)
    paths = [str(folder / f"{name}.cpp") for name in names]
    commands = [
        {"directory": str(tmp_path), "file": path, "command": f"c++ -std=c++20 -o x.o -c {path}"}
        for path in paths
    ]
    (tmp_path / "compile_commands.json").write_text(json.dumps(commands))

    command = [sys.executable, SCRIPT, "--build", tmp_path, *paths]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == bool(faults), result.stdout + result.stderr
    reported = re.findall(r"^/.*/([\w.]+:\d+):\d+: error", result.stdout, re.MULTILINE)
    assert sorted(set(reported)) == faults
