"""Runs a function on CPU eager and on the device, and collects the ways in which they differ."""

import contextlib
import warnings

import torch
from torch.utils._pytree import tree_flatten, tree_map, tree_map_only

import torch_wick
from oracle import assert_same, moved

# How many times eager's own distance from a float64 result fast numerics may be from it.
ERROR_RATIO = 4


def tensors_in(value):
    return [leaf for leaf in tree_flatten(value)[0] if isinstance(leaf, torch.Tensor)]


def is_dense(value):
    return all(t.layout == torch.strided and not t.is_quantized for t in tensors_in(value))


def placed(value, device):
    """A copy on the device, in which arguments that name the CPU name the device."""

    def rename(leaf):
        return device if isinstance(leaf, str | torch.device) and str(leaf) == "cpu" else leaf

    return tree_map(rename, moved(value, device), is_leaf=lambda v: isinstance(v, torch.Size))


def widened(value):
    def widen(leaf):
        if isinstance(leaf, torch.dtype) and leaf.is_floating_point:
            return torch.float64
        if not isinstance(leaf, torch.Tensor) or not (
            leaf.is_floating_point() or leaf.is_complex()
        ):
            return leaf
        wide = leaf.detach().to(torch.promote_types(leaf.dtype, torch.float64))
        return wide.requires_grad_(leaf.requires_grad)

    return tree_map(widen, value)


def gradients(outputs, inputs):
    """Of a seeded projection of the outputs. The projection is exact in every float type."""
    outputs = [t for t in tensors_in(outputs) if t.requires_grad]
    inputs = [t for t in tensors_in(inputs) if t.requires_grad]
    if not outputs or not inputs:
        return ()
    seeded = torch.Generator().manual_seed(1)
    upstream = [(torch.randint(-16, 17, t.shape, generator=seeded) / 8).to(t) for t in outputs]
    return torch.autograd.grad(outputs, inputs, upstream, allow_unused=True)


def _geometry(tensor):
    strides = tensor.stride() if tensor.numel() else None
    return tensor.dtype, tuple(tensor.shape), strides, tensor.storage_offset(), tensor.is_conj()


def _parts(tensor):
    """As float64, in which a complex number is two."""
    tensor = tensor.detach().cpu().resolve_conj()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double()


def _is_as_accurate(ours, theirs, truth):
    """Ours is about as near to the truth as eager, and has each NaN and infinity of eager's."""
    ours, theirs, truth = _parts(ours), _parts(theirs), _parts(truth)
    finite = theirs.isfinite()
    is_same = (ours == theirs) | (ours.isnan() & theirs.isnan())
    if truth.shape != theirs.shape or not torch.where(finite, ours.isfinite(), is_same).all():
        return False
    truth = torch.where(truth.isfinite(), truth, theirs)
    our_error, their_error = (torch.where(finite, x - truth, 0).abs().max() for x in (ours, theirs))
    return bool(our_error <= ERROR_RATIO * their_error)


def _compare(ours, theirs, exact, inputs, truth):
    if isinstance(theirs, float | complex):
        ours, theirs = torch.tensor(ours), torch.tensor(theirs)
    if not isinstance(theirs, torch.Tensor):
        return assert_same(ours, theirs)
    assert isinstance(ours, torch.Tensor), f"{ours} for a tensor"
    assert _geometry(ours) == _geometry(theirs), f"{_geometry(ours)} for {_geometry(theirs)}"
    if theirs.dtype == torch.complex32:
        ours, theirs = ours.cpu().cfloat(), theirs.cfloat()
    try:
        return assert_same(ours.resolve_conj(), theirs.resolve_conj(), exact, inputs)
    except AssertionError:
        if exact or not (theirs.is_floating_point() or theirs.is_complex()):
            raise
        # An ill-conditioned result is judged by how far eager itself is from the truth.
        wide = truth()
        if wide is None or not _is_as_accurate(ours, theirs, torch.as_tensor(wide)):
            raise


class Judge(contextlib.AbstractContextManager):
    """Fails, on leaving the block, with the first difference of each kind."""

    def __init__(self, excluded=(), values_matter=True):
        self.excluded = excluded
        self.values_matter = values_matter
        self.differences = {}
        self.eager_errors = []
        self.has_seen_values = False

    def __exit__(self, error, *_):
        assert error or not self.differences, "\n".join(self.differences.values())

    def assert_not_idle(self):
        """A mistake in a test would raise on both sides alike, and so pass."""
        assert self.has_seen_values or not self.eager_errors, repr(self.eager_errors[0])

    def compare(self, kind, label, function, arguments, raises_at_call=False):
        """`function(device, arguments)` gives eager's result or raises eager's type of error."""

        def run(device, arguments=arguments):
            arguments = placed(arguments, device)
            torch.manual_seed(0)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return function(device, arguments)

        try:
            want = run("cpu")
            self.has_seen_values = True
        except Exception as error:  # noqa: BLE001
            want = error
            self.eager_errors.append(error)
        for numerics in ("fast", "exact"):
            parts = {kind, numerics, f"{kind}, {numerics}", f"{label.split(' (')[0]}, {numerics}"}
            if parts & {*self.excluded} or not is_dense(want):
                continue
            with torch_wick.options(numerics=numerics, compile="always"):
                try:
                    if isinstance(want, Exception):
                        self._expect_error(lambda: run("wick"), want, raises_at_call)
                    else:
                        got = run("wick")
                        torch_wick.sync()
                        self._expect(got, want, numerics, arguments, run)
                except Exception as error:  # noqa: BLE001
                    text = f"{kind}, {numerics}, {label}: {type(error).__name__}: {error}"
                    self.differences.setdefault((kind, numerics), " ".join(text.split())[:700])
                    with contextlib.suppress(Exception):
                        torch_wick.sync()

    @staticmethod
    def _expect_error(run, want, raises_at_call):
        try:
            held = run()  # noqa: F841
            if not raises_at_call:
                torch_wick.sync()
        except Exception as error:  # noqa: BLE001
            got = error
        else:
            got = None
        if type(got) is not type(want):
            raise AssertionError(f"{got!r:.200} for {want!r:.200}")

    def _expect(self, got, want, numerics, arguments, run):
        if not self.values_matter:
            got, want = tree_map_only(torch.Tensor, _geometry, (got, want))
        (ours, our_shape), (theirs, their_shape) = tree_flatten(got), tree_flatten(want)
        assert our_shape == their_shape
        for number, pair in enumerate(zip(ours, theirs, strict=True)):

            def truth(number=number):
                with contextlib.suppress(RuntimeError, TypeError):
                    return tree_flatten(run("cpu", widened(arguments)))[0][number]

            try:
                _compare(*pair, numerics == "exact", arguments, truth)
            except AssertionError as error:
                raise AssertionError(f"result {number}: {error}") from None
