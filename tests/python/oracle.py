"""Compares a computation on the device with the same on CPU eager."""

import warnings

import torch
from torch.utils._pytree import tree_flatten, tree_map_only

import torch_wick

# The largest accepted difference in fast numerics, over the tensor's largest magnitude.
TOLERANCE = {torch.bfloat16: 2e-2, torch.float16: 2e-3, torch.float64: 1e-12}
FLOAT32_TOLERANCE = 5e-5
# A result that cancels keeps the rounding of its inputs, so it is judged as if it had this share of
# their size. In float32 that allows four roundings.
SHARE_OF_INPUTS = 0.01


def moved(value, device):
    """A copy on the device, with the same strides and storage offset in every tensor."""

    def move(tensor):
        whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
        copy = whole.to(device, copy=True)
        copy = copy.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
        return copy.detach().requires_grad_(tensor.requires_grad)

    return tree_map_only(torch.Tensor, move, value)


def _strides(tensor):
    """Those that place elements."""
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return [stride for size, stride in pairs if size > 1] if tensor.numel() else []


def _bytes(tensor):
    return tensor.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)


def _bits(tensor):
    """A NaN's sign and payload are free."""
    is_float = tensor.is_floating_point()
    return _bytes(torch.where(tensor.isnan(), torch.nan, tensor) if is_float else tensor)


def _have_same_bytes(ours, theirs):
    """The usual case, which is far quicker to tell than closeness."""
    is_alike = (ours.dtype, ours.shape, ours.device) == (theirs.dtype, theirs.shape, theirs.device)
    return is_alike and torch.equal(_bytes(ours), _bytes(theirs))


def _largest(tensor):
    """The largest finite magnitude among inexact numbers."""
    if not (tensor.is_floating_point() or tensor.is_complex()) or not tensor.numel():
        return 0
    wide = tensor.detach().cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)
    return torch.where(wide.isfinite(), wide.abs(), 0).max().item()


def _size_of(inputs):
    """That of the smallest tensor, as a product shrinks with any factor. It is at most 1, since a
    result need not grow with its input: a softmax does not."""
    tensors = [leaf for leaf in tree_flatten(inputs)[0] if isinstance(leaf, torch.Tensor)]
    sizes = [size for size in map(_largest, tensors) if size > 0]
    return min(1, *sizes) if sizes else 0


def _allowance(tensor, inputs):
    if not (tensor.is_floating_point() or tensor.is_complex()):
        return 0
    scale = _largest(tensor)
    if scale < SHARE_OF_INPUTS:
        scale = max(scale, SHARE_OF_INPUTS * _size_of(inputs))
    return TOLERANCE.get(tensor.dtype, FLOAT32_TOLERANCE) * scale


def assert_same(got, want, exact=False, inputs=()):
    """Values, dtypes, shapes and strides agree throughout two nested results.

    Without `inputs`, even the smallest result is judged by its own size alone.
    """
    (got_leaves, got_shape), (want_leaves, want_shape) = tree_flatten(got), tree_flatten(want)
    assert got_shape == want_shape
    for ours, theirs in zip(got_leaves, want_leaves, strict=True):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        assert _strides(ours) == _strides(theirs)
        ours, theirs = ours.detach().cpu(), theirs.detach()
        if _have_same_bytes(ours, theirs):
            continue
        allowance = _allowance(theirs, inputs)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=allowance, equal_nan=True)
        assert not exact or torch.equal(_bits(ours), _bits(theirs)), "bits differ"


def assert_generated():
    """Since the last reset, generated code has run and no kernel of PyTorch's has."""
    counts = torch_wick.metrics()
    assert counts["kernel_launches"] > 0
    assert counts["library_calls"] == {}
    assert counts["fallbacks"] == {}


def with_gradients(function):
    """Makes the function return its gradients too, for every argument that requires one."""

    def both_ways(*args, **kwargs):
        outputs = function(*args, **kwargs)
        tensors = [t for t in tree_flatten((args, kwargs))[0] if isinstance(t, torch.Tensor)]
        results = [t for t in tree_flatten(outputs)[0] if t is not None and t.requires_grad]
        seeded = torch.Generator().manual_seed(1)
        upstream = [torch.randn(t.shape, generator=seeded).to(t) for t in results]
        return outputs, torch.autograd.grad(
            results, [t for t in tensors if t.requires_grad], upstream
        )

    return both_ways


def check(function, *args, numerics="fast", generated=True, **kwargs):
    """`function` gives eager's results on the device, as generated code unless told otherwise."""

    def run(device):
        device_args, device_kwargs = moved((args, kwargs), device)
        torch.manual_seed(0)
        torch_wick.reset_metrics()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return function(*device_args, **device_kwargs), device_args

    want = run("cpu")
    with torch_wick.options(numerics=numerics, compile="always"):
        got = run("wick")
        torch_wick.sync()
    if generated:
        assert_generated()
    assert_same(got, want, exact=numerics == "exact", inputs=(args, kwargs))
