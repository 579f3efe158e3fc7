"""The C++ signature that an entry's lowering must have, and the adapter that calls it."""

from dataclasses import dataclass

from torchgen.model import Argument, SchemaKind

from .schemas import arguments_of
from .table import Entry, TableError

TYPES = {
    "Tensor": "Value",
    "Scalar": "Value",
    "SymInt": "Extent",
    "int": "int64_t",
    "float": "double",
    "bool": "bool",
    "str": "std::string_view",
    "ScalarType": "int64_t",
}
VARYING_TYPES = {"float": "Value", "int": "Extent"}
ALIASES = {
    "std::optional<Value>": "OptionalValue",
    "std::vector<Value>": "Values",
    "std::vector<Extent>": "Shape",
    "std::vector<int64_t>": "Axes",
}
# These only shape the result, which the lowering need not be told twice. One that must know
# whether a `dtype` was given lists it under `as_is`.
DROPPED_TYPES = ("ScalarType", "Layout", "Device", "MemoryFormat")
DROPPED_NAMES = ("pin_memory", "non_blocking")


@dataclass
class Parameter:
    position: int
    name: str
    type: str
    is_list: bool
    is_converted: bool


def _cpp_type(entry: Entry, argument: Argument, spelling: str) -> str:
    if spelling.endswith("?"):
        name = f"std::optional<{_cpp_type(entry, argument, spelling[:-1])}>"
    elif spelling.endswith("]"):
        name = f"std::vector<{_cpp_type(entry, argument, spelling.rpartition('[')[0])}>"
    else:
        types = VARYING_TYPES if argument.name in entry.varying else TYPES
        if spelling not in types:
            raise TableError(f"entry '{entry.name}': a lowering cannot take '{argument}'")
        name = types[spelling]
    return ALIASES.get(name, name)


def parameters(entry: Entry) -> list[Parameter]:
    as_is = {entry.position(name) for name in entry.as_is}
    found = []
    for position, argument in enumerate(arguments_of(entry.function)):
        spelling = str(argument.type)
        is_dropped = spelling.rstrip("?") in DROPPED_TYPES or argument.name in DROPPED_NAMES
        if is_dropped and position not in as_is:
            continue
        cpp_type = _cpp_type(entry, argument, spelling)
        converted = cpp_type in ("Value", "OptionalValue", "Values") and position not in as_is
        found.append(Parameter(position, argument.name, cpp_type, "[" in spelling, converted))
    return found


def _gives_one_value(entry: Entry) -> bool:
    schema = entry.function.func
    written = [a for a in schema.arguments.flat_all if a.annotation and a.annotation.is_write]
    fresh = [] if schema.kind() in (SchemaKind.inplace, SchemaKind.out) else schema.returns
    types = [str(result.type) for result in fresh] + [str(argument.type) for argument in written]
    return types == ["Tensor"] and not entry.writes


def prototype(entry: Entry) -> str:
    declared = [
        f"const {p.type}& {p.name}" if p.is_list else f"{p.type} {p.name}"
        for p in parameters(entry)
    ]
    declared += [f"const View& {name}_view" for name in entry.views]
    if entry.common_type:
        declared.append("DType common")
    if entry.result_type:
        declared.insert(0, "const ResultType& result")
    returned = "Value" if _gives_one_value(entry) else "Results"
    return f"{returned} {entry.lowering}({', '.join(declared)});"


def adapter(entry: Entry) -> str:
    """A lambda. Arguments are read in order, so that the graph does not depend on the compiler."""
    unrounded = {entry.position(name) for name in entry.unrounded + entry.mixed + entry.varying}
    lines, names = [], ["call.result_type()"] if entry.result_type else []
    for p in parameters(entry):
        how = "Arithmetic" if p.position in unrounded else "Rounded"
        if entry.operands == "moved" or not p.is_converted:
            how = "None"
        lines.append(
            f"const auto a{p.position} = call.get<{p.type}>({p.position}, Promotion::{how});"
        )
        names.append(f"a{p.position}")
    names += [f"call.view({entry.position(name)})" for name in entry.views]
    if entry.common_type:
        names.append("call.common_type()")
    if entry.arith:
        result = f"formula(Arith::{entry.arith}, {', '.join(names)})"
    else:
        result = f"aten::{entry.lowering}({', '.join(names)})"
    lines.append(f"return {{{result}}};" if _gives_one_value(entry) else f"return {result};")
    body = "".join(f"    {line}\n" for line in lines)
    return f"[](Call& call) -> Results {{\n{body}  }}"
