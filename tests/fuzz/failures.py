"""Holds the device to what docs/numerics.md promises after an error that depends on values.

Eager stops at the failing line, so CPU's side runs that line with valid operands, and goes on. A
tensor that depends on the failed call must then raise, and one that may not must raise or be CPU's.
"""

import torch_wick


def _storage(tensor):
    return tensor.untyped_storage()._cdata


def _error_of(function):
    try:
        function()
    except Exception as error:  # noqa: BLE001
        return error
    return None


class Failure:
    """From a line that fails to the host read that raises its error."""

    def __init__(self, cpu, wick):
        self.cpu, self.wick = cpu, wick
        storages = {_storage(t): t.untyped_storage() for t in cpu.tensors().values()}
        self.old = {key: (storage, storage.clone()) for key, storage in storages.items()}
        # Holding every storage keeps a later one from taking its key.
        self.known = storages
        self.doubtful, self.failed, self.unknown = set(), set(), set()
        self.expected = self.raised = self.targets = self.half_written = None

    def begin(self, line):
        """False, with nothing changed, if spoiled operands do not make this line fail."""
        names, draws = dict(self.cpu.names), self.cpu.generator.get_state()

        def rehearse(is_spoiled):
            self.cpu.is_spoiled = is_spoiled
            error = self.cpu.execute(line)
            if is_spoiled and target is not None:
                self.targets = self.wick.names[target], names[target]
                self.half_written = names[target].untyped_storage().clone()
            self._restore()
            self.cpu.names.clear()
            self.cpu.names.update(names)
            self.cpu.generator.set_state(draws)
            return error

        target = next((name for name in self.cpu.tensors(line) if line.startswith(name)), None)
        self.expected, ordinary = rehearse(True), rehearse(False)
        if self.expected is None or ordinary is not None:
            return False
        self.wick.is_spoiled = True
        self.follow(line, fails=True)
        self.wick.is_spoiled = False
        self.failed = self.doubtful - set(self.old)
        return True

    def follow(self, line, fails=False):
        """Runs a line that comes before the error is raised, unless it is raised there."""
        before = {name: (_storage(t), t._version) for name, t in self.cpu.tensors(line).items()}
        self.raised = self.wick.execute(line)
        if self.raised is not None:
            # The line has run in part.
            self.unknown |= {key for key, _ in before.values()} - set(self.old)
            return
        error = self.cpu.execute(line)
        assert error is None, f"eager raises {error!r} at {line}"
        is_doubtful = fails or any(key in self.doubtful for key, _ in before.values())
        for name, tensor in self.cpu.tensors(line).items():
            key = _storage(tensor)
            is_written = name in before and before[name][1] != tensor._version
            if is_written:
                self.failed.discard(key)
            if (is_written and key in self.old) or (
                is_doubtful and (is_written or key not in self.known)
            ):
                self.doubtful.add(key)
            self.known[key] = tensor.untyped_storage()

    def end(self, compare):
        """Leaves both sides with the same tensors, which the rest of the program can use."""
        raised = _error_of(torch_wick.sync) or self.raised
        assert type(raised) is type(self.expected), f"{raised!r} for {self.expected!r}"
        self._restore()
        # The failed call's own target may keep what eager's kernel writes before it raises.
        if self.targets:
            ours, theirs = self.targets
            if not ours.cpu().equal(theirs):
                theirs.untyped_storage().copy_(self.half_written)
        self.wick.generator.set_state(self.cpu.generator.get_state())
        broken = set(self.unknown)
        for name, theirs in self.cpu.tensors().items():
            key, ours = _storage(theirs), self.wick.names[name]
            if key in self.unknown or not theirs.numel():
                continue
            if key in self.doubtful and key not in self.old and (error := _error_of(ours.cpu)):
                assert type(error) is type(self.expected), f"{name} raises {error!r}"
                broken.add(key)
                continue
            assert key not in self.failed, f"{name} is the failed call's, and does not raise"
            compare(name, ours, theirs)
        self._heal_or_drop(broken)

    def _restore(self):
        for storage, contents in self.old.values():
            storage.copy_(contents)

    def _heal_or_drop(self, broken):
        for name, theirs in self.cpu.tensors().items():
            is_whole = theirs.is_contiguous() and theirs.nbytes == theirs.untyped_storage().nbytes()
            if is_whole and _storage(theirs) in broken:
                self.wick.names[name].copy_(theirs)
                broken.remove(_storage(theirs))
        for name, theirs in self.cpu.tensors().items():
            if _storage(theirs) in broken or (
                not theirs.numel() and _storage(theirs) not in self.old
            ):
                del self.cpu.names[name], self.wick.names[name]
