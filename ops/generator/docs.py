"""The docs' list of operators."""

from collections.abc import Iterable
from importlib.metadata import version

from .cpp import library_forms
from .schemas import Schemas, name_of
from .table import Entry

INTRODUCTION = """\
# Operators

`make docs` writes this page from `ops/table/`.

Every ATen operator for dense tensors runs on the device. Those in the tables run as generated
code, and so does any operator that PyTorch expresses through them, such as `clone`, `linear`,
`add.Scalar` and the `_foreach_` family. "Exact" marks those that are generated in exact numerics
too. The [library calls](#library-calls) are steps of a program that run on PyTorch's kernel. Any
other operator is a fallback: it runs at once, after the pending work that it needs.
"""
DTYPES = {
    "all": "all",
    "number": "all but bool",
    "float": "floats",
    "integer": "integers",
    "integral": "integers, bool",
}


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _row(entry: Entry) -> str:
    forms = _names(name_of(form) for form in entry.forms[1:])
    exact = f"unless `{entry.exact_unless}`" if entry.exact_unless else "yes" * entry.exact
    return f"| `{entry.name}` | {forms} | {DTYPES[entry.dtypes]} | {exact} |\n"


def page(families: dict[str, list[Entry]], schemas: Schemas) -> str:
    text = INTRODUCTION
    library = {form.root_name for form in library_forms(families, schemas)}
    for family, entries in families.items():
        library |= {entry.name for entry in entries if not entry.is_generated}
        if rows := "".join(_row(entry) for entry in entries if entry.is_generated):
            text += f"\n## {family.replace('_', ' ').capitalize()}\n\n"
            text += f"| Operator | Other forms | Types | Exact |\n|---|---|---|---|\n{rows}"
    release = ".".join(version("torch").split(".")[:2])
    text += f"\n## Library calls\n\nThese depend on the release. In PyTorch {release} they are:\n\n"
    return f"{text}{_names(sorted(library))}\n"
