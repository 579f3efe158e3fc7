from functools import partial

import pytest
import torch
import torch.nn.functional as F

from oracle import check, with_gradients
from samples import OTHER_FLOATS, cases, check_raises, sample

LINE, MAPS, VOLUMES = (2, 3, 45), (2, 11, 9, 21), (1, 9, 3, 5, 10)

RESIZES = {
    "nearest1d": (LINE, "nearest", {"size": 71}),
    "nearest2d_whole": (MAPS, "nearest", {"scale_factor": (2, 3)}),
    "nearest2d_double": (MAPS, "nearest", {"scale_factor": 2}),
    "nearest2d_factor": (MAPS, "nearest", {"scale_factor": (1.7, 0.6)}),
    "nearest3d": (VOLUMES, "nearest", {"size": (6, 4, 13)}),
    "exact1d": (LINE, "nearest-exact", {"scale_factor": 2.5}),
    "exact2d": (MAPS, "nearest-exact", {"size": (27, 8)}),
    "exact3d": (VOLUMES, "nearest-exact", {"scale_factor": 2}),
    "linear": (LINE, "linear", {"scale_factor": 7.3}),
    "linear_sized": (LINE, "linear", {"size": 500}),
    "linear_to_one": (LINE, "linear", {"size": 1, "align_corners": True}),
    "bilinear_double": (MAPS, "bilinear", {"scale_factor": 2}),
    "bilinear_aligned": (MAPS, "bilinear", {"size": (4, 50), "align_corners": True}),
    "bilinear_from_one": ((2, 3, 1, 1), "bilinear", {"size": (5, 9)}),
    "trilinear": (VOLUMES, "trilinear", {"size": (7, 5, 6)}),
    "bicubic": (MAPS, "bicubic", {"scale_factor": (2, 0.7)}),
    "bicubic_aligned": (MAPS, "bicubic", {"size": (13, 21), "align_corners": True}),
}


def resize(name):
    _, mode, settings = RESIZES[name]
    return partial(F.interpolate, mode=mode, **settings)


@pytest.mark.parametrize("name", RESIZES)
def test_resizes(name):
    shape = RESIZES[name][0]
    for layout in ("contiguous", "channels_last" if len(shape) > 3 else "strided"):
        check(with_gradients(resize(name)), sample(*shape, layout=layout))


@pytest.mark.parametrize("dtype", OTHER_FLOATS, ids=str)
def test_dtypes(dtype):
    for name in ("nearest2d_whole", "bilinear_double"):
        check(with_gradients(resize(name)), sample(*MAPS, dtype=dtype))


def test_bytes():
    image = torch.randint(256, MAPS, dtype=torch.uint8)
    check(resize("nearest2d_factor"), image)
    check(resize("bilinear_double"), image, generated=False)


def test_several_threads():
    check(with_gradients(resize("bilinear_double")), sample(2, 16, 60, 67))


@pytest.mark.parametrize("factor", [1.01, 2.01, 41])
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_factors_that_only_look_whole(mode, factor):
    function = partial(F.interpolate, mode=mode, scale_factor=factor)
    check(with_gradients(function), sample(*LINE), generated=mode != "nearest" or factor == 41)


@pytest.mark.parametrize("mode", ["nearest-exact", "linear"])
def test_other_extents(mode):
    """Programs are reused across extents, and so are their bounds on the readers of an element."""
    for length, size in [(9, 31), (10, 37), (5, 64), (64, 5), (7, 14), (8, 16), (8, 24), (8, 8)]:
        check(with_gradients(partial(F.interpolate, size=size, mode=mode)), sample(2, 3, length))


@cases(
    {
        "dtype": lambda x: F.interpolate(x.long(), scale_factor=2),
        "size": lambda x: F.interpolate(x, size=0, mode="bilinear"),
    }
)
def test_errors(case):
    check_raises(case, sample(*MAPS, grad=False))
