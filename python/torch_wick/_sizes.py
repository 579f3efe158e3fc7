"""The dynamic sizes of an exported graph, and its formulas of them as the compiler takes those."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import sympy
import torch
from torch import Tensor, fx
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves

# As in src/loader/format.fbs.
_CONSTANT, _SIZE, _ADD, _MULTIPLY, _DIVIDE, _FLOOR_DIVIDE, _SMALLER, _LARGER = range(8)
_FOLDS = {
    "Add": _ADD,
    "Mul": _MULTIPLY,
    "Min": _SMALLER,
    "And": _SMALLER,
    "Max": _LARGER,
    "Or": _LARGER,
}
_ROUNDINGS = ("TruncToInt", "FloorToInt", "CeilToInt")
# Programs are shown to serve each value of a size, so a `Dim` with no `max` needs one.
_LEAST_CEILING, _CEILING_OVER_EXAMPLE, _MOST_VALUES = 1 << 16, 16, 1 << 24


@dataclass
class Size:
    name: str
    example: int
    lowest: int = 0
    highest: int = _MOST_VALUES
    has_max: bool = False
    is_named: bool = False


class Formulas:
    """Integer expressions as a flat list, with three words for each operation."""

    def __init__(self, sizes: dict[sympy.Symbol, Size]) -> None:
        self.words: list[int] = []
        self._symbols = list(sizes)
        self._highest = {symbol: sympy.S(size.highest) for symbol, size in sizes.items()}
        self.add = functools.cache(self._translate)

    def _emit(self, operation: int, a: int, b: int = 0) -> int:
        self.words += (operation, a, b)
        return len(self.words) // 3 - 1

    def _scaled(self, factor: int, formula: int) -> int:
        return self._emit(_MULTIPLY, self._emit(_CONSTANT, factor), formula)

    def _is_positive(self, formula: int) -> int:
        at_least_zero = self._emit(_LARGER, formula, self._emit(_CONSTANT, 0))
        return self._emit(_SMALLER, at_least_zero, self._emit(_CONSTANT, 1))

    def _negation(self, truth: int) -> int:
        return self._emit(_ADD, self._scaled(-1, truth), self._emit(_CONSTANT, 1))

    def _rounded(self, kind: str, real: Any) -> int:
        """Of a quotient, or of a multiple such as an image's scaled size."""
        factor, rest = real.as_coeff_Mul()
        if type(rest).__name__ not in ("ToFloat", "IntTrueDiv"):
            raise NotImplementedError(real)
        ratio = Fraction(float(factor)).limit_denominator(1 << 16)
        above, below = rest.args[0], (*rest.args, 1)[1]
        sign = -1 if kind == "CeilToInt" else 1
        # Eager rounds a product of floats, and 0.7 * 90 is just short of 63.
        reach = min(abs(int(above.xreplace(self._highest))), _MOST_VALUES) // ratio.denominator
        wholes = (
            torch.arange(reach + 1, dtype=torch.float64)
            if float(factor) != ratio
            else torch.zeros(1)
        )
        products = sign * float(factor) * (wholes * ratio.denominator)
        if not torch.equal(products.floor(), sign * ratio.numerator * wholes):
            raise NotImplementedError(real)
        parts = (
            self.add(sign * ratio.numerator * above),
            self.add(ratio.denominator * sympy.S(below)),
        )
        return self._scaled(sign, self._emit(_FLOOR_DIVIDE, *parts))

    def _comparison(self, relation: Any) -> int:
        if relation.rel_op in ("==", "!="):
            excess = self.add(relation.lhs - relation.rhs)
            differs = self._is_positive(self._emit(_LARGER, excess, self._scaled(-1, excess)))
            return differs if relation.rel_op == "!=" else self._negation(differs)
        return self._is_positive(
            self.add(relation.gts - relation.lts + int("=" in relation.rel_op))
        )

    def _translate(self, expression: Any) -> int:
        """Gives its place. Truths are 0 or 1. It raises `NotImplementedError` if it cannot."""
        kind, parts = type(expression).__name__, expression.args
        if expression.is_Integer or kind in ("BooleanTrue", "BooleanFalse"):
            return self._emit(
                _CONSTANT, int(expression if expression.is_Integer else bool(expression))
            )
        if expression in self._symbols:
            return self._emit(_SIZE, self._symbols.index(expression))
        if kind in ("Pow", "PowByNatural") and parts[1].is_Integer and parts[1] > 0:
            kind, parts = "Mul", [parts[0]] * int(parts[1])
        if kind in _FOLDS:
            return functools.reduce(
                functools.partial(self._emit, _FOLDS[kind]), map(self.add, parts)
            )
        if kind in ("FloorDiv", "CleanDiv"):
            return self._emit(_FLOOR_DIVIDE, *map(self.add, parts))
        if kind in ("Mod", "PythonMod"):
            a, b = map(self.add, parts)
            whole = self._emit(_MULTIPLY, self._emit(_FLOOR_DIVIDE, a, b), b)
            return self._emit(_ADD, a, self._scaled(-1, whole))
        if kind in _ROUNDINGS:
            return self._rounded(kind, parts[0])
        if kind == "Not":
            return self._negation(self.add(parts[0]))
        if expression.is_Relational:
            return self._comparison(expression)
        raise NotImplementedError(expression)


def _items(container: Any) -> list[tuple[Any, Any]]:
    if isinstance(container, dict):
        return list(container.items())
    return list(enumerate(container)) if isinstance(container, list | tuple) else []


def declarations(value: Any, declared: Any) -> Iterator[Any]:
    """What `dynamic_shapes` says of each tensor in the value, if anything."""
    if isinstance(value, Tensor):
        yield declared
        return
    parts = dict(_items(declared))
    children = tree_leaves(value, is_leaf=lambda each: each is not value)
    for place, (key, child) in enumerate(_items(value) or enumerate(children)):
        if child is not value:
            yield from declarations(child, parts.get(key if isinstance(declared, dict) else place))


def _hint(size: Any) -> int:
    return int(size.node.hint)


def _graph_values(program: ExportedProgram) -> Iterator[Any]:
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, fx.GraphModule) else ():
            for value in tree_leaves(node.meta.get("val")):
                if isinstance(value, Tensor) and value.layout == torch.strided:
                    yield from (*value.shape, *value.stride(), value.storage_offset())
                else:
                    yield value


class Sizes:
    """`inputs` has the graph's own value of each tensor that the model takes, by name, and
    `declared` its part of `dynamic_shapes`."""

    def __init__(
        self, program: ExportedProgram, inputs: dict[str, Tensor], declared: list[Any]
    ) -> None:
        self._program = program
        self._environment: Any = None
        self.by_symbol: dict[sympy.Symbol, Size] = {}
        self.axes = {
            name: [self._axis(length, f"{name}.shape[{i}]") for i, length in enumerate(value.shape)]
            for name, value in inputs.items()
        }
        sizes = list(self.by_symbol.values())
        asked_for_two = [
            sizes[size]
            for axes, declaration in zip(self.axes.values(), declared, strict=True)
            for axis, dim in _items(declaration)
            if getattr(dim, "min", None) == 2 and (size := axes[axis][0]) >= 0
        ]
        for size in sizes:
            # torch.export reports its own assumption as the range, and then takes 1 all the same.
            if size.lowest == 2 and not size.is_named and size not in asked_for_two:
                size.lowest = 1
            if not size.has_max:
                ceiling = max(_LEAST_CEILING, _CEILING_OVER_EXAMPLE * size.example)
                size.highest = max(min(ceiling, _MOST_VALUES), size.example)

    def _axis(self, length: Any, place: str) -> tuple[int, int, int]:
        """Which size, its factor and the offset."""
        if not isinstance(length, torch.SymInt) or length.node.expr.is_Integer:
            return -1, 0, int(length)
        expression, self._environment = length.node.expr, length.node.shape_env
        offset, term = expression.as_coeff_Add()
        factor, symbol = term.as_coeff_Mul()
        if not (symbol.is_Symbol and factor.is_Integer and factor > 0):
            raise ValueError(
                f"wick: {place} follows from other dynamic sizes as {expression}, and can only be "
                "a multiple of one, plus a constant"
            )
        factor, offset = int(factor), int(offset)
        if symbol not in self.by_symbol:
            source = self._environment.var_to_sources[symbol][0].name
            name = self._environment.source_name_to_debug_name.get(source)
            name = source if source.isidentifier() else name
            example = (_hint(length) - offset) // factor
            self.by_symbol[symbol] = Size(name or place, example, is_named=name is not None)
        size = self.by_symbol[symbol]
        ranges = self._program.range_constraints
        allowed = ranges.get(expression) or self._environment.bound_sympy(expression)
        size.lowest = max(size.lowest, -((offset - int(allowed.lower)) // factor))
        if allowed.upper < _MOST_VALUES:
            size.highest = min(size.highest, (int(allowed.upper) - offset) // factor)
            size.has_max = True
        return list(self.by_symbol).index(symbol), factor, offset

    def conditions(self) -> tuple[list[int], list[int], list[str]]:
        """What the graph assumes beyond the ranges: formulas, their places and their texts."""
        formulas, texts = Formulas(self.by_symbol), {}
        if not self.by_symbol:
            return [], [], []
        environment = self._environment
        assumed = [
            each.expr for group in environment.deferred_runtime_asserts.values() for each in group
        ]
        # For a named `Dim`, torch.export has shown that its guards hold throughout the range.
        if not all(size.is_named for size in self.by_symbol.values()):
            assumed += [guard.expr for guard in environment.guards]
        names = {symbol: sympy.Symbol(size.name) for symbol, size in self.by_symbol.items()}
        from_two = {symbol: sympy.Max(symbol, 2, evaluate=False) for symbol in self.by_symbol}
        for condition in map(environment.replace, assumed):
            if not condition.free_symbols or not condition.free_symbols <= names.keys():
                continue
            with sympy.evaluate(False):
                text = str(condition.xreplace(names))
                test = condition
                if isinstance(condition, sympy.Ne):
                    # Tracing rules out coincidences by the dozen, and a size of 1 makes them all.
                    test = sympy.Or(condition, condition.xreplace(from_two))
            try:
                texts[formulas.add(test)] = text
            except NotImplementedError:
                raise ValueError(
                    f"wick: the model needs {text}, which a file cannot test"
                ) from None
        return formulas.words, list(texts), list(texts.values())

    def candidates(self) -> tuple[list[int], list[int]]:
        """Formulas, and the places of those that the graph's shapes are made of."""
        formulas = Formulas(self.by_symbol)
        places: dict[int, None] = {}
        values = _graph_values(self._program) if self.by_symbol else ()
        found = {
            each.node.expr for each in values if isinstance(each, torch.SymInt | torch.SymBool)
        }
        for expression in [
            *self.by_symbol,
            *sorted(found, key=lambda e: (sympy.count_ops(e), str(e))),
        ]:
            parts = [expression]
            if isinstance(expression, sympy.Expr):
                factors = (*sympy.Mul.make_args(expression), expression)
                parts = [factor.as_content_primitive()[1] for factor in factors]
            for part in parts:
                try:
                    places[formulas.add(part)] = None
                except NotImplementedError:
                    continue  # If the model needs it, the compiler names the operator.
        return formulas.words, list(places)

    def others_to_try(self) -> list[list[int]]:
        """A few sizes beside the example's, at which a model is likeliest to act otherwise."""
        sizes = list(self.by_symbol.values())
        example = [size.example for size in sizes]
        least = [max(size.lowest, 1) for size in sizes]
        points = [
            least,
            [min(each + 1, size.highest) for each, size in zip(least, sizes, strict=True)],
        ]
        for place, size in enumerate(sizes):
            for value in (least[place], size.example + (1 if size.example < size.highest else -1)):
                points.append([*example[:place], value, *example[place + 1 :]])
        return [list(each) for each in dict.fromkeys(map(tuple, points)) if list(each) != example]

    def describe(self, values: list[int]) -> str:
        named = zip(self.by_symbol.values(), values, strict=True)
        return ", ".join(f"{size.name} = {value}" for size, value in named)

    def resized(self, name: str, tensor: Tensor, values: list[int]) -> Tensor:
        """The input of that name, cut short or repeated to those sizes."""
        for axis, (size, factor, offset) in enumerate(self.axes[name]):
            if size >= 0:
                places = torch.arange(factor * values[size] + offset, device="cpu")
                tensor = tensor.index_select(axis, places % tensor.shape[axis])
        return tensor
