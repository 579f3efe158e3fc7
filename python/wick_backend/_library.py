"""Loads the C++ library, whose functions appear as operators."""

from importlib.util import find_spec
from pathlib import Path

import torch


def _find_library() -> Path:
    """It is in the folder of `torch_wick`, which must not be imported for that."""
    package = find_spec("torch_wick")
    for folder in (package and package.submodule_search_locations) or []:
        if (library := Path(folder) / "libwick.so").exists():
            return library.resolve()
    raise ImportError("wick: libwick.so is missing; build it with `pip install .`")


def _check_release(built_for: str) -> None:
    """Under another release the library would miss a symbol, or misread PyTorch's objects."""
    installed, _, _ = torch.__version__.partition("+")
    if installed != built_for:
        raise ImportError(
            f"wick: this build is for PyTorch {built_for} but {installed} is installed, so either "
            f"`pip install torch=={built_for}` or rebuild wick from its source with "
            "`pip install --no-build-isolation --no-cache-dir .`"
        )


_library = _find_library()
_check_release(_library.with_name("torch-release.txt").read_text().strip())
torch.ops.load_library(str(_library))

native = torch.ops.wick
library_folder = _library.parent
cmake_prefix_path = str(library_folder / "share" / "cmake")

# Among the fallbacks, a call of a compiled graph that ran eagerly is "eager call: <its reason>".
EAGER_CALL = "eager call"

# Reports name the innermost line that is outside these.
_here = Path(__file__).parent
_folders = (Path(torch.__file__).parent, _here, _here.with_name("torch_wick"))
native.skip_frames_in([f"{folder}/" for folder in _folders])
