"""Picks the few changes to a program that would help most."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

from wick_backend._library import EAGER_CALL

from ._events import Call, Events, Execution, grouped, seconds_of
from ._layout import SourceLine, amount, duration

_MOST_ITEMS = 3
# Anything that happens fewer times than this is no habit of the program.
_HABIT = 3
# A piece of work with fewer operators than this gains little from fusion.
_SMALL_PIECE = 100
# Of the time of all work.
_NOTABLE_SHARE = 0.1

_AGAINST_CUTS = {
    "host read": "Keep the value on the device: select with torch.where, or collect such values "
    "and read them together after the step.",
    "raw access": "Take the pointer or the NumPy array once, after the step.",
    "sync": "Only timing code needs to synchronize.",
    "change of settings": "Set PyTorch's threads, precision and switches once, outside the loop.",
    "shared storage": "Avoid using one storage from two threads, or under two dtypes, in a step.",
}
_AGAINST_COMPILES = {
    "argument": "A program is specialised on that. Keep it fixed, or pass a number that varies "
    "as a tensor.",
    "shape": "Programs serve many shapes, but not all. Pad the inputs to a few sizes.",
    "operators": "Each sequence of operators is a program of its own. If a loop's length or a "
    "branch varies, call torch_wick.sync() after each part that does not.",
    "output": "A program writes only the results that are held when it runs. Hold the same ones "
    "in each step.",
}


class _Item(NamedTuple):
    seconds: float
    words: str


def _ownership(where: SourceLine) -> str:
    return f" The line is in {where.package}, so look for a setting there." if where.package else ""


def _is_notable(seconds: float, events: Events) -> bool:
    return seconds > _NOTABLE_SHARE * (seconds_of(events.executions) + seconds_of(events.fallbacks))


def _mean_operators(executions: list[Execution]) -> int:
    return round(sum(each.operators for each in executions) / len(executions))


def _are_harmful(cuts: list[Execution], events: Events) -> bool:
    """One cut for each step or token is not."""
    matter = _is_notable(seconds_of(cuts), events) or 2 * len(cuts) > len(events.executions)
    return len(cuts) >= _HABIT and _mean_operators(cuts) < _SMALL_PIECE and matter


def _cuts(events: Events) -> Iterator[_Item]:
    for group in grouped(events.executions, lambda each: (each.cause, each.where)):
        first, operators = group[0], _mean_operators(group)
        if first.cause in _AGAINST_CUTS and _are_harmful(group, events):
            yield _Item(
                seconds_of(group),
                f"The {first.cause} at {first.where} cut the work {len(group):,} times, into "
                f"pieces of about {amount(operators, 'operator')}. Nothing is fused across a cut. "
                f"{_AGAINST_CUTS[first.cause]}{_ownership(first.where)}",
            )


def _recompiles(events: Events) -> Iterator[_Item]:
    for group in grouped(events.compiles, lambda each: (each.kind, each.subject)):
        last = group[-1]
        if len(group) >= _HABIT and last.kind in _AGAINST_COMPILES:
            yield _Item(
                seconds_of(group),
                f"{len(group):,} compiles ({duration(seconds_of(group))}) were for changes in "
                f"{last.subject}, at {last.where}. {_AGAINST_COMPILES[last.kind]}",
            )


def _has_dynamic_shape(operator: str) -> bool:
    namespace, _, rest = operator.partition("::")
    name, _, overload = rest.partition(".")
    packet = getattr(getattr(torch.ops, namespace), name, None)
    tags = getattr(getattr(packet, overload or "default", None), "tags", ())
    return torch.Tag.dynamic_output_shape in tags


def _remedy(call: Call) -> str:
    if call.reason == "exact numerics":
        name = call.operator.partition("::")[2]
        return f'If its last bits may differ from eager\'s, add "{name}" to the option `decompose`.'
    if call.is_fallback and _has_dynamic_shape(call.operator):
        return (
            "Its result's shape depends on values. torch.where or masked_fill can often do the "
            "same job at a fixed shape."
        )
    return "Write it with generated operators, or move it out of the loop."


def _calls(events: Events) -> Iterator[_Item]:
    for group in grouped(events.fallbacks + events.library_calls, lambda c: (c.operator, c.where)):
        first, seconds = group[0], seconds_of(group)
        cause = f"fallback of {first.operator}"
        cuts = [e for e in events.executions if e.cause == cause and e.where == first.where]
        is_by_design = first.reason in ("random numbers", 'compile="never"')
        if _are_harmful(cuts, events) or (_is_notable(seconds, events) and not is_by_design):
            cutting = f", and cut the work {amount(len(cuts), 'time')}" if cuts else ""
            yield _Item(
                seconds + seconds_of(cuts),
                f"{first.operator} at {first.where} took {duration(seconds)} on PyTorch's "
                f"kernel{cutting}. {_remedy(first)}{_ownership(first.where)}",
            )


def _eager_calls(events: Events) -> Iterator[str]:
    calls = [call for call in events.fallbacks if call.operator == EAGER_CALL]
    for group in grouped(calls, lambda each: (each.reason, each.where)):
        yield (
            f"The compiled graph at {group[0].where} ran eagerly {amount(len(group), 'time')}, as "
            f"{group[0].reason}. The wick device compiles such work without torch.compile."
        )


def _is_warming_up(events: Events) -> bool:
    interpreted = sum(each.is_interpreted for each in events.executions)
    is_compiling = seconds_of(events.compiles) + events.plans.seconds > seconds_of(
        events.executions
    )
    return is_compiling or 2 * interpreted > len(events.executions)


def advise(events: Events) -> list[str]:
    """Graphs that did not run at all come first, and then what concerns the most time."""
    recompiles = list(_recompiles(events))
    items = sorted([*_cuts(events), *recompiles, *_calls(events)], reverse=True)
    advice = [*_eager_calls(events), *(item.words for item in items)][:_MOST_ITEMS]
    if _is_warming_up(events) and not recompiles:
        advice.append(
            "Much of this was work that wick met for the first time. To see the steady state, "
            "run two steps before the block."
        )
    return advice
