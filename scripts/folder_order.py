"""Checks the includes in src/ against the order of its folders. It prints each that breaks it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder includes only itself and those above it. Any other folder counts as its parent.
ORDER = (
    "support",
    "runtime",
    "loader",
    "ir",
    "trace",
    "lower",
    "passes",
    "backend",
    "loops",
    "jit",
    "cpu/model",
    "cpu/passes",
    "cpu/schedule",
    "cpu/kernels",
    "cpu/plan",
    "cpu",
    "export",
    "xla/pjrt",
    "xla/hlo",
    "xla/passes",
    "xla",
    "device",
    "inspect",
    "opt",
    "torch",
)
# Nor may these include what is behind the back end's interface, though it is above them.
HIDDEN_FROM = {"device": ("loops", "jit", "cpu", "export", "xla"), "xla/pjrt": ("jit", "cpu")}
# The one folder that may include each library's headers.
LIBRARIES = {
    "jit": ("llvm", "llvm-c"),
    "xla/pjrt": ("pjrt_c_api.h",),
    "torch": ("ATen", "c10", "caffe2", "torch"),
}
# The build makes these, for the folder that is named.
GENERATED = {"aten": "lower", "page_template.h": "inspect", "wick": "loader"}
# The host's target is for entry points to ask for. All else is handed one.
ASKS_FOR_HOST = (
    "cpu/model/target.",
    "opt/",
    "torch/api/",
    "torch/inspect/about.cpp",
    "torch/inspect/profile.cpp",
    "torch/tensor/target.cpp",
)

INCLUDE = re.compile(r'\s*#\s*include\s*([<"])(.+?)[>"]')


def layer_of(path: str) -> str | None:
    return next((folder for folder in ORDER if path.startswith(f"{folder}/")), None)


def _objection(layer: str, header: str, is_own: bool) -> str | None:
    first = header.partition("/")[0]
    if not is_own:
        owner = next((folder for folder, names in LIBRARIES.items() if first in names), layer)
        return None if owner == layer else f"only {owner}/ may include <{header}>"
    other = layer_of(header) or GENERATED.get(first)
    if other is None or ".." in header:
        return f'"{header}" must start with a folder of src/'
    if ORDER.index(other) > ORDER.index(layer) or first in HIDDEN_FROM.get(layer, ()):
        return f'{layer}/ must not include "{header}"'
    return None


def objections(source: Path) -> Iterator[str]:
    for file in sorted(each for each in source.rglob("*") if each.suffix in (".h", ".cpp")):
        path = file.relative_to(source).as_posix()
        if (layer := layer_of(path)) is None:
            yield f"{file}: its folder has no place in the order, which is in {Path(__file__).name}"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if "host_target(" in line and not path.startswith(ASKS_FOR_HOST):
                yield f"{file}:{number}: only an entry point may ask for the host's target"
            if (include := INCLUDE.match(line)) is None:
                continue
            is_own = include[1] == '"' or (source / include[2]).is_file()
            if objection := _objection(layer, include[2], is_own):
                yield f"{file}:{number}: {objection}"


if __name__ == "__main__":
    sys.exit("\n".join(objections(Path("src"))) or None)
