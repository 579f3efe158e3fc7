"""Random programs, as lines of Python that suit more than one set of extents.

In fast numerics every value is a small integer. Sums are then exact in any order, so results must
equal eager's and no tolerance can hide a fault.
"""

import random
import re
import warnings
from dataclasses import dataclass

import torch

from sides import Run, Side, TooLargeError

DTYPES = [torch.float32] * 6 + [torch.float64, torch.bfloat16, torch.float16, torch.bool]
DTYPES += [torch.int64, torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
EXTENTS = [1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33]
LONG_EXTENTS = [64, 70, 129, 300]
MOST_ELEMENTS = 200_000
BUFFER_ELEMENTS = [20_000] * 8 + [70_000] * 6 + [300_000] * 3 + [2_200_000]

# X, Y and Z stand for tensors, D and E for axes of X, T for a dtype, K for 1, 2 or 3, B for a bool.
INPUTS = [
    "data((a, b), T)",
    "data((b, c), T)",
    "data((a, b, c), T)",
    "data((c,), T)",
    "data((K, a, b, c), T)",
    "data((), T)",
    "data(X.shape, X.dtype)",
    "X.new_full((b, c), s)",
    "torch.zeros_like(X)",
    "torch.arange(c, device=device).to(X.dtype)",
]
VIEWS = [
    "X.transpose(D, E)",
    "X.movedim(D, E)",
    "X.select(D, n % X.size(D))",
    "X.narrow(D, K, X.size(D) - K)",
    "X.narrow(D, 0, X.size(D) // 2)",
    "X[..., ::K]",
    "X[K::2]",
    "X[n % 2 :]",
    "X.unsqueeze(D)",
    "X.squeeze()",
    "X.unsqueeze(D).expand(*X.shape[:D], K, *X.shape[D:])",
    "X.flatten(D)",
    "X.reshape(X.shape[::-1])",
    "X.reshape(-1, X.size(D))",
    "X.diagonal(K - 2, D, E)",
    "X.unfold(D, K, K)",
    "X.as_strided((X.numel() // 5, 2), (K, K))",
    "X.chunk(K, D)[-1]",
    "X.long().view(torch.int16)",
    "X.data",
]
POINTWISE = [
    "X + Y",
    "X - Y * s",
    "X * Y",
    "X + s",
    "X * torch.tensor(s)",
    "torch.add(X, Y, alpha=K)",
    "torch.maximum(X, Y)",
    "torch.where(X > Y, X, Z)",
    "X.masked_fill(Y == 0, s)",
    "X.clamp(-K, s)",
    "X.relu()",
    "X.abs()",
    "-X",
    "X % 5",
    "X // K",
    "X >= s",
    "X.long() ^ Y.long()",
    "X.long().to(T)",
    "X.float()",
    "X.clone()",
    "X.contiguous()",
    "X.contiguous(memory_format=torch.channels_last)",
]
MOVES = [
    "torch.cat([X, Y], D)",
    "torch.cat([X, X.flip(E), X], D)",
    "torch.stack([X, Y], D)",
    "X.flip(D)",
    "X.roll(n, D)",
    "X.repeat_interleave(K, D)",
    "X.repeat(K, *[1] * X.dim())",
    "X.tril(K - 2)",
    "F.pad(X, (K, K - 2), value=1)",
    "X.sort(dim=D, stable=True).values",
    "X.index_select(D, indices((K * 3,), X.size(D)))",
    "X.gather(D, indices(X.shape, X.size(D)))",
    "X[indices((K, 2), len(X))]",
    "X[..., indices((5,), X.size(-1)) - 1]",
    "X[X > s]",
    "F.embedding(indices((a,), len(X)), X)",
]
REDUCTIONS = [
    "X.sum(D, keepdim=B)",
    "X.sum((D, E))",
    "X.sum()",
    "X.amax(D, keepdim=B)",
    "X - X.amin(D, keepdim=True)",
    "X.argmax(D)",
    "X.min(D).indices",
    "X.any(D)",
    "X.cumsum(D)",
    "F.max_pool2d(X, K + 1, K, padding=1)",
]
CONTRACTIONS = [
    "X @ Y",
    "X @ X.mT",
    "X @ data((X.size(-1), a), X.dtype)",
    "F.linear(X, data((c, X.size(-1)), X.dtype), data((c,), X.dtype))",
    "F.conv1d(X, data((a, X.size(-2), K), X.dtype), None, K, K - 1)",
    "F.conv2d(X, data((K, X.size(-3), K, K), X.dtype), None, (1, K), K - 1, K)",
    "F.conv2d(X, data((b, X.size(-3), 1, 1), X.dtype), data((b,), X.dtype))",
    "F.conv2d(X, data((X.size(-3), 1, 3, 3), X.dtype), padding=1, groups=X.size(-3))",
    "F.conv_transpose1d(X, data((X.size(-2), K, K), X.dtype), stride=K)",
]
WRITES = [
    "X.add_(Y)",
    "X.sub_(s)",
    "X.mul_(Y.sign())",
    "X.neg_()",
    "X.relu_()",
    "X.zero_()",
    "X.fill_(n)",
    "X.copy_(Y.long())",
    "X.copy_(X.flip(D))",
    "X.copy_(data(X.shape, X.dtype).cpu())",
    "X.select(D, n % X.size(D)).fill_(K)",
    "X.narrow(D, 0, X.size(D) // 2).add_(X.narrow(D, (X.size(D) + 1) // 2, X.size(D) // 2))",
    "X.masked_fill_(Y > 0, n)",
    "X[indices((K,), len(X))] = n",
    "X.index_add_(D, indices((X.size(D),), X.size(D)), data(X.shape, X.dtype))",
    "X.scatter_add_(D, indices(X.shape, X.size(D)), data(X.shape, X.dtype))",
    "torch.add(Y, Z, out=X) if X.shape == Y.shape == Z.shape else None",
    "torch._foreach_add_([X, Y], 1)",
    "X.random_(4)",
]
READS = [
    "seen.append(X.cpu().clone())",
    "seen.append(X.flatten()[-1].item())",
    "seen.append(torch.equal(X, X))",
    "X.data_ptr()",
]
DROPS = ["del X"]
# These round, so only exact numerics can be held to eager's values.
ROUNDING = [
    "X / Y",
    "X * 0.3 + Y",
    "X.tanh()",
    "X.softmax(D)",
    "X.mean(D)",
    "X.square().sqrt()",
    "F.layer_norm(X, X.shape[D:])",
    "F.dropout(X, 0.4)",
    "X.float().nan_to_num().view(torch.int32)",
]
# W stands for a large buffer and L for about its length. `p` is a large number that differs by run.
BUFFERS = [
    "buffer((L // c + a, c), T)",
    "buffer((L // (b * c) + 9, b, c), T)",
    "buffer((b, L // (b * c) + 9, c), T)",
    "buffer((L + a,), T)",
    "torch.zeros((L // c + a, c), dtype=T, device=device)",
]
# Whole buffers, which must not see a later write, or must share it.
OF_BUFFERS = ["W.clone()", "W + 1", "W.flip(0)", "W.transpose(0, -1)", "W[K:]", "W.view(-1)"]
PARTS = [
    "W[p % len(W)]",
    "W[p % len(W) :][:a]",
    "W[p % len(W) :][:a].clone()",
    "W[:a] + W[-a:]",
    "W.narrow(D, p % W.size(D), 1).neg()",
    "W[:: len(W) // K + 1]",
    "W[indices((a,), len(W))]",
    "W[[p % len(W), 0, -1]]",
    "W[: K * 3].topk(1, D).values",
    "W.amax(0)",
    "W.long().sum()",
]
SMALL_WRITES = [
    "W[p % len(W)] = data(W.shape[1:], W.dtype)",
    "W[p % len(W)] = X",
    "W[p % len(W)] += 1",
    "W[K] = W[K - 1] - W[K + 1]",
    "W[:a] = W[1 : a + 1].clone()",
    "W[p % len(W) :][:K] = n",
    "W[-a:].neg_()",
    "W[:: len(W) // K + 1].zero_()",
    "W[:, p % W.size(1) :][:, :K] = data((), W.dtype)",
    "W[:, p % W.size(1)] = data(W[:, 0].shape, W.dtype)",
    "W.select(D, p % W.size(D)).sub_(K)",
    "W.view(-1)[p % W.numel() :][: X.numel()] = X.flatten().long()",
    "W[indices((a,), len(W))] = n",
    "W[indices((1,), len(W))] = data((1, *W.shape[1:]), W.dtype)",
    "W.index_put_((indices((a,), min(len(W), 9)),), data((), W.dtype), accumulate=True)",
    "W.index_add_(0, indices((K,), min(len(W), 2)), data((K, *W.shape[1:]), W.dtype))",
    "W.index_copy_(D, indices((1,), W.size(D)), W.narrow(D, 0, 1).clone())",
    "W.index_fill_(D, indices((K,), W.size(D)), n)",
    "W.scatter_(0, indices((1, *W.shape[1:]), len(W)), n)",
    "torch.add(W[0], W[1], out=W[2])",
    "W[K].copy_(data(W.shape[1:], W.dtype).cpu())",
    "W[K].random_(4)",
    "W.neg_()",
    "for t in range(1, 3 + K): W[t] = W[t - 1].sign() + W[t + 1]",
    "for t in range(n + 1): W[(p + t) % len(W)] = data(W.shape[1:], W.dtype)",
    "for t in range(3): W[:, t % W.size(1)] = W[:, (t + 1) % W.size(1)].neg()",
    "for t in range(3): W[indices((K,), len(W))] = t",
    "for t in range(3): X.add_(W[t].flatten()[0].to(X.dtype)); W[t + 1] = X.flatten()[0].sign()",
    "for t in range(3): W[t] = t + n; "
    "seen.append(W[indices((a,), min(len(W), 4))].long().sum().item())",
]
# In two runs of three, eager rejects one element of what `risky` and `divisors` give.
FAILING = [
    "X.index_select(D, risky((K * 3,), X.size(D)))",
    "X.gather(D, risky(X.shape, X.size(D)))",
    "X[risky((K, 2), len(X))]",
    "X.take(risky((a,), X.numel()))",
    "F.embedding(risky((a,), len(X)), X)",
    "X.long() // divisors(X.shape)",
    "X.scatter(D, risky(X.shape, X.size(D)), n)",
    "X.cfloat().index_select(D, risky((K,), X.size(D))).real.clone()",
]
FAILING_WRITES = [
    "X[risky((K * 2,), len(X))] = n",
    "X.index_add_(D, risky((X.size(D),), X.size(D)), data(X.shape, X.dtype))",
    "X.scatter_add_(D, risky(X.shape, X.size(D)), data(X.shape, X.dtype))",
    "X.index_fill_(D, risky((K,), X.size(D)), n)",
    "torch._assert_async(divisors(()))",
    "F.one_hot(risky((a,), b), b)",
]
FAILING_PARTS = ["W[risky((a,), len(W))]", "W.take(risky((K,), W.numel()))"]
FAILING_SMALL_WRITES = [
    "W[risky((a,), len(W))] = n",
    "W.index_add_(0, risky((3,), len(W)), data((3, *W.shape[1:]), W.dtype))",
]
STATEMENTS = WRITES, READS, DROPS, SMALL_WRITES, FAILING_WRITES, FAILING_SMALL_WRITES
BUFFER_KINDS = [(BUFFERS, 1), (OF_BUFFERS, 4), (PARTS, 14), (SMALL_WRITES, 30)]
KINDS = [
    (INPUTS, 2),
    (VIEWS, 6),
    (POINTWISE, 6),
    (MOVES, 3),
    (REDUCTIONS, 3),
    (CONTRACTIONS, 3),
    (WRITES, 6),
    (READS, 0.7),
    (DROPS, 3),
]


@dataclass(frozen=True)
class Program:
    numerics: str
    lines: tuple[str, ...]
    runs: tuple[Run, ...]


def _filled(template, side, rng):
    tensors = [name for name in side.tensors() if name[0] == "v"]
    buffers = [name for name in side.tensors() if name[0] == "w"]
    # Recent tensors make long chains, and so large fused kernels.
    chosen = {
        letter: rng.choice(tensors[-3:] if rng.random() < 0.6 else tensors)
        for letter in "XYZ"
        if tensors
    }
    if buffers:
        chosen["W"] = rng.choice(buffers)
    subject = chosen.get("W" if "W" in template else "X")
    rank = max(side.names[subject].dim(), 1) if subject else 1
    chosen |= {"D": rng.randrange(rank), "E": rng.randrange(rank), "B": rng.random() < 0.5}
    chosen |= {"T": rng.choice(DTYPES), "L": rng.choice(BUFFER_ELEMENTS)}
    return re.sub(
        r"\b[WXYZDETLKB]\b", lambda match: str(chosen.get(match[0], rng.randint(1, 3))), template
    )


def _runs(rng):
    """The same extents again reuse a plan. Others, near or far, test the guards of a program."""
    extents = [rng.choice(EXTENTS) for _ in range(3)]
    if rng.random() < 0.15:
        extents[rng.randrange(3)] = rng.choice(LONG_EXTENTS)
    near = [max(extent + rng.choice((-1, 0, 0, 1, 8)), 1) for extent in extents]
    far = [rng.choice(EXTENTS) if rng.random() < 0.5 else extent for extent in extents]
    later = rng.choice([[extents, near], [extents, far], [near, far, extents]])
    return tuple(Run(rng.randrange(1000), *sizes) for sizes in (extents, *later))


def _kinds(rng, numerics):
    kinds = KINDS + [(ROUNDING, 3)] * (numerics == "exact")
    has_buffers, may_fail = rng.random() < 0.3, rng.random() < 0.35
    if has_buffers:
        kinds += BUFFER_KINDS
    if may_fail:
        kinds += [(FAILING, 4), (FAILING_WRITES, 2)]
    if has_buffers and may_fail:
        kinds += [(FAILING_PARTS, 5), (FAILING_SMALL_WRITES, 3)]
    return kinds


def _next_templates(side, kinds, rng):
    initials = [name[0] for name in side.tensors()]
    if initials.count("v") < 2:
        return [template for template in INPUTS if "X" not in template]
    if BUFFER_KINDS[0] in kinds and "w" not in initials:
        return BUFFERS
    return rng.choices(*zip(*kinds, strict=True))[0]


def generate(seed):
    rng = random.Random(seed)
    numerics = "exact" if rng.random() < 0.25 else "fast"
    kinds, runs, lines, length = _kinds(rng, numerics), _runs(rng), [], rng.randint(4, 24)
    side = Side("cpu", numerics, runs[0])
    for _ in range(length * 4):
        templates = _next_templates(side, kinds, rng)
        line = _filled(rng.choice(templates), side, rng)
        is_buffer = templates in (BUFFERS, OF_BUFFERS)
        result = f"{'w' if is_buffer else 'v'}{len(lines)}"
        if templates not in STATEMENTS:
            line = f"{result} = {line}"
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                if side.execute(line) is not None:
                    continue
                if templates in (PARTS, FAILING_PARTS) and result not in side.names:
                    is_buffer, result, line = True, f"w{result[1:]}", f"w{line[1:]}"
                    side.execute(line)
        except TooLargeError:
            if side.names.pop(result, None) is None:
                break
            continue
        made = None if is_buffer else side.names.get(result)
        if made is not None and (made.numel() > MOST_ELEMENTS or made.dim() > 5):
            del side.names[result]
            continue
        lines.append(line)
        if len(lines) == length:
            break
    # What nothing holds at the end can be fused away.
    *others, _ = side.tensors()
    dropped = [name for name in others if rng.random() < (0.6 if name[0] == "v" else 0.2)]
    return Program(numerics, (*lines, *(f"del {name}" for name in dropped)), runs)
