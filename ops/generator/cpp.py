"""The generated C++: each family's prototypes and entries, and the calls of PyTorch's rules."""

from collections.abc import Iterable

from torchgen.model import NativeFunction, SchemaKind

from . import lists, lowerings
from .schemas import Schemas, arguments_of, name_of
from .table import Entry

NOTICE = "// Written by ops/generate.py. Do not edit.\n"
FORMS = {SchemaKind.inplace: "InPlace", SchemaKind.out: "Out"}
UNBOXED_TYPES = {
    "Tensor": "at::Tensor",
    "Scalar": "at::Scalar",
    "SymInt": "int64_t",
    "int": "int64_t",
    "float": "double",
    "bool": "bool",
    "str": "std::string",
    "ScalarType": "at::ScalarType",
}


def _enum(kind: str, value: str) -> str:
    return f"TableEntry::{kind}::{value.title().replace('_', '')}"


def _set(positions: Iterable[int]) -> str:
    return f"{{{sum(1 << position for position in positions):#x}}}"


def _list(entry: Entry, names: str) -> str:
    return f"{{{', '.join(str(entry.position(name)) for name in names.split())}}}"


def _result(entry: Entry, rule: str) -> str:
    """`layout operands... [like operands... | widened]`"""
    placement, _, typed_like = rule.removesuffix(" widened").partition(" like ")
    layout, _, operands = placement.partition(" ")
    lists = f"{_list(entry, operands)}, {_list(entry, typed_like)}"
    return f"{{{_enum('Layout', layout)}, {lists}, {str(rule.endswith(' widened')).lower()}}}"


def _row(form: NativeFunction, rule: NativeFunction | None, settings: dict[str, str]) -> str:
    # Where nothing is returned, no written argument stands for a result.
    kind = form.func.kind() if form.func.returns else SchemaKind.functional
    settings = {
        "name": f'"aten::{name_of(form)}"',
        "functional": f'"aten::{name_of(rule)}"' if rule else "{}",
        "lowering": settings.pop("lowering", "nullptr"),
        "form": f"TableEntry::Form::{FORMS.get(kind, 'Functional')}",
        **settings,
    }
    return f"  table.push_back({{{', '.join(f'.{k} = {v}' for k, v in settings.items())}}});\n"


def _generated_row(entry: Entry, form: NativeFunction, lowering: str, schemas: Schemas) -> str:
    rule = None if entry.geometry else schemas.structured_functional(form)
    converted = [p.position for p in lowerings.parameters(entry) if p.is_converted]
    tensors = [i for i in converted if arguments_of(entry.function)[i].type.is_tensor_like()]
    results = entry.results or (["pointwise"] if entry.pointwise else [])
    named = {
        key: _set(map(entry.position, getattr(entry, key)))
        for key in ("mixed", "structural", "varying", "writes")
    }
    settings = {
        "lowering": lowering,
        "geometry": _enum("Geometry", "meta" if rule else "lowering"),
        "dtypes": _enum("DTypes", entry.dtypes),
        "common": _enum("Common", entry.common or ("result" if rule else "same")),
        "is_pointwise": str(entry.pointwise).lower(),
        "is_exact": str(entry.exact).lower(),
        "exact_unless": str(entry.position(entry.exact_unless) if entry.exact_unless else -1),
        "only_moves": str(entry.operands == "moved").lower(),
        "overwrites": str(entry.overwrites).lower(),
        "converted": _set(converted),
        "deciding": _set(tensors),
        **named,
        "writes_if": str(entry.position(entry.writes_if) if entry.writes_if else -1),
        "results": f"{{{', '.join(_result(entry, result) for result in results)}}}",
    }
    return _row(form, rule, settings)


def _family_source(family: str, entries: list[Entry], schemas: Schemas) -> str:
    body = ""
    for number, entry in enumerate(entries):
        body += f"  // {entry.name}\n"
        if entry.is_generated:
            body += f"  const Lowering lower{number} = {lowerings.adapter(entry)};\n"
            body += "".join(
                _generated_row(entry, f, f"lower{number}", schemas) for f in entry.forms
            )
        else:
            body += _row(entry.function, None, {"geometry": _enum("Geometry", "probe")})
    return (
        f'{NOTICE}#include "aten/{family}.h"\n#include "lower/table.h"\n\nnamespace wick {{\n'
        f"void add_{family}(std::vector<TableEntry>& table) {{\n{body}}}\n}}\n"
    )


def _family_header(entries: list[Entry]) -> str:
    lowered = [entry for entry in entries if entry.is_generated and not entry.arith]
    body = "".join(f"{lowerings.prototype(e)}  // Entry '{e.name}'\n" for e in lowered)
    return (
        f'{NOTICE}#pragma once\n#include "lower/vocabulary.h"\n\n'
        f"namespace wick::aten {{\n{body}}}\n"
    )


def library_forms(families: dict[str, list[Entry]], schemas: Schemas) -> list[NativeFunction]:
    """The forms outside the table whose geometry PyTorch can predict."""
    taken = {name_of(f) for entries in families.values() for e in entries for f in e.forms}
    forms = [form for rule in schemas.structured() for form in schemas.variants(rule)]
    return [f for f in forms if name_of(f) not in taken and schemas.has_cpu_kernel(f)]


def _table_source(families: dict[str, list[Entry]], schemas: Schemas) -> str:
    declarations = "".join(f"void add_{f}(std::vector<TableEntry>& table);\n" for f in families)
    body = "".join(f"  add_{family}(table);\n" for family in families)
    for form in library_forms(families, schemas):
        pointwise = {"is_pointwise": str("pointwise" in form.tags).lower()}
        body += _row(form, schemas.structured_functional(form), pointwise)
    pairs = "".join(
        f'    {{"aten::{name_of(whole)}", "aten::{name_of(item)}"}},\n'
        for whole, item in lists.list_forms(families, schemas)
    )
    return (
        f'{NOTICE}#include "lower/list_forms.h"\n#include "lower/table.h"\n\n'
        f"namespace wick {{\n{declarations}\n"
        f"std::vector<ListForm> list_forms() {{\n  return {{\n{pairs}  }};\n}}\n"
        f"std::vector<TableEntry> operator_table() {{\n  std::vector<TableEntry> table;\n"
        f"{body}  return table;\n}}\n}}\n"
    )


def _unboxed_type(spelling: str) -> str | None:
    if spelling == "Tensor?[]":
        return "c10::List<std::optional<at::Tensor>>"
    if spelling.endswith("?"):
        inner = _unboxed_type(spelling[:-1])
        return inner and f"std::optional<{inner}>"
    if spelling.endswith("]"):
        inner = _unboxed_type(spelling.rpartition("[")[0])
        return inner and f"std::vector<{inner}>"
    return UNBOXED_TYPES.get(spelling)


def _unboxed(cpp_type: str | None, position: int) -> str:
    if cpp_type == "std::optional<std::vector<int64_t>>":
        return f"OptionalList<int64_t>(a[{position}])"
    return f"unbox<{cpp_type}>(a[{position}])"


def _meta_source(schemas: Schemas) -> str:
    includes, rules = set(), ""
    for function in schemas.structured():
        types = [_unboxed_type(str(argument.type)) for argument in arguments_of(function)]
        if None in types:
            continue
        includes.add(f"#include <ATen/ops/{function.root_name}_meta_dispatch.h>\n")
        unboxed = ", ".join(_unboxed(t, i) for i, t in enumerate(types))
        call = f"tensors_of(at::meta::{function.func.name.name}({unboxed}))"
        rules += f'    {{"aten::{name_of(function)}", [](Arguments a) {{ return {call}; }}}},\n'
    shadowed = "".join(f'    "aten::{name_of(f)}",\n' for f in schemas.shadowed())
    return (
        f'{NOTICE}#include "torch/record/meta_rules.h"\n\n{"".join(sorted(includes))}\n'
        "namespace wick::bridge {\n"
        f"std::map<std::string_view, MetaRule> meta_rules() {{\n  return {{\n{rules}  }};\n}}\n"
        f"std::vector<std::string_view> shadowed_operators() {{\n  return {{\n{shadowed}  }};\n}}\n"
        "}\n"
    )


def files(families: dict[str, list[Entry]], schemas: Schemas) -> dict[str, str]:
    written = {"table.cpp": _table_source(families, schemas), "meta.cpp": _meta_source(schemas)}
    for family, entries in families.items():
        written[f"aten/{family}.h"] = _family_header(entries)
        written[f"aten/{family}.cpp"] = _family_source(family, entries, schemas)
    return written
