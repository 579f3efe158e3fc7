"""scripts/folder_order.py objects to each kind of include that it is there to stop."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "folder_order.py"


def objection(root, path, line):
    file = root / "src" / path
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"// A comment.\n{line}\n")
    finished = subprocess.run([sys.executable, SCRIPT], cwd=root, capture_output=True, text=True)
    assert bool(finished.returncode) == bool(finished.stderr)
    return finished.stderr


@pytest.mark.parametrize(
    ("path", "line", "reason"),
    [
        ("runtime/a.h", '#include "trace/trace.h"', "a.h:2: runtime/ must not include"),
        ("cpu/passes/a.cpp", '#include "cpu/kernels/space.h"', "cpu/passes/ must not include"),
        ("device/a.cpp", '#include "cpu/plan/plan.h"', "device/ must not include"),
        ("ir/a.cpp", '#include "ir/../jit/jit.h"', "must start with a folder"),
        ("ir/a.cpp", '#include "graph.h"', "must start with a folder"),
        ("cpu/plan/a.cpp", "#include <llvm-c/Core.h>", "only jit/ may include"),
        ("xla/hlo/a.cpp", "#include <pjrt_c_api.h>", "only xla/pjrt/ may include"),
        ("device/a.cpp", '#include "xla/backend.h"', "device/ must not include"),
        ("lower/aten/a.cpp", " #  include <c10/util/Half.h>", "only torch/ may include"),
        ("device/a.cpp", "const Target target = host_target();", "only an entry point"),
        ("misc/a.cpp", "", "has no place in the order"),
    ],
)
def test_it_objects(tmp_path, path, line, reason):
    assert reason in objection(tmp_path, path, line)


def test_angle_brackets_hide_nothing(tmp_path):
    assert objection(tmp_path, "trace/a.h", '#include "ir/view.h"') == ""
    assert "must not include" in objection(tmp_path, "ir/b.h", "#include <trace/a.h>")
