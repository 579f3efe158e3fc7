"""Reads ops/table/*.yaml, and checks each entry against the schemas."""

from dataclasses import dataclass, field, fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from torchgen.model import NativeFunction, SchemaKind

from .schemas import Schemas, arguments_of, name_of

CHOICES = {
    "dtypes": ("all", "number", "float", "integer", "integral"),
    "common": ("", "result", "promoted", "same", "first"),
    "operands": ("widened", "moved"),
    "geometry": ("", "lowering", "probe"),
}
LAYOUTS = (
    "contiguous",
    "preserved",
    "suggested",
    "pointwise",
    "convolution",
    "batch_norm",
    "heads_inner",
)


class TableError(Exception):
    pass


@dataclass
class Entry:
    """docs/adding-an-operator.md explains the fields."""

    name: str
    function: NativeFunction
    forms: list[NativeFunction] = field(default_factory=list)

    lowering: str = ""
    arith: str = ""
    dtypes: str = "all"
    common: str = ""
    operands: str = "widened"
    geometry: str = ""
    results: list[str] = field(default_factory=list)
    pointwise: bool = False
    exact: bool = False
    exact_unless: str = ""
    overwrites: bool = False
    result_type: bool = False
    common_type: bool = False
    per_item: bool = False
    as_is: list[str] = field(default_factory=list)
    unrounded: list[str] = field(default_factory=list)
    mixed: list[str] = field(default_factory=list)
    structural: list[str] = field(default_factory=list)
    varying: list[str] = field(default_factory=list)
    views: list[str] = field(default_factory=list)
    writes: list[str] = field(default_factory=list)
    writes_if: str = ""

    @property
    def is_generated(self) -> bool:
        return self.geometry != "probe"

    @property
    def has_side_writes(self) -> bool:
        """Whether it writes to an argument that does not stand for a result."""
        return bool(self.writes) or self.function.func.kind() == SchemaKind.mutable

    def position(self, argument: str) -> int:
        names = [a.name for a in arguments_of(self.function)]
        if argument not in names:
            raise TableError(f"entry '{self.name}': no argument '{argument}' among {names}")
        return names.index(argument)


def _for_this_release(settings: dict[str, Any]) -> dict[str, Any]:
    def numbers(release: str) -> list[int]:
        return [int(part) for part in release.split(".")[:2]]

    chosen = dict(settings)
    for release, older in chosen.pop("before", {}).items():
        if numbers(version("torch")) < numbers(release):
            chosen |= older
    return chosen


def _read_entry(name: str, settings: object, schemas: Schemas) -> Entry:
    if name not in schemas.by_name:
        base = name.partition(".")[0]
        near = [known for known in schemas.by_name if known.partition(".")[0] == base]
        raise TableError(f"entry '{name}' matches no ATen schema; its overloads are {near}")
    if not isinstance(settings, dict):
        raise TableError(f"entry '{name}' must be a mapping, such as {{}}")
    function = schemas.by_name[name]
    entry = Entry(name, function, pointwise="pointwise" in function.tags)
    known = [f.name for f in fields(Entry)][3:]
    for key, value in _for_this_release(settings).items():
        if key not in known:
            raise TableError(f"entry '{name}': no field '{key}' among {known}")
        expected = type(getattr(entry, key))
        if not isinstance(value, expected) or value not in CHOICES.get(key, (value,)):
            wanted = CHOICES.get(key, f"a {expected.__name__}")
            raise TableError(f"entry '{name}': '{key}' takes {wanted}, not {value!r}")
        setattr(entry, key, value)
    for result in entry.results:
        if result.partition(" ")[0] not in LAYOUTS:
            raise TableError(f"entry '{name}': '{result}' starts with none of {LAYOUTS}")
    entry.lowering = entry.lowering or function.func.name.name.base.strip("_")
    return entry


def _assign_forms(entries: list[Entry], schemas: Schemas) -> None:
    """Forms without a CPU kernel are left to PyTorch, which expresses them through the others."""
    taken = {entry.name for entry in entries}
    for entry in entries:
        entry.forms = [entry.function]
    # An `out=` form would list the destinations of these in another order than the lowering.
    regular = [entry for entry in entries if not (entry.has_side_writes or entry.per_item)]
    pointwise = [entry for entry in regular if entry.pointwise]
    for relatives, owners in ((schemas.variants, regular), (schemas.scalar_forms, pointwise)):
        for entry in owners:
            for form in relatives(entry.function):
                if name_of(form) not in taken and schemas.has_cpu_kernel(form):
                    taken.add(name_of(form))
                    entry.forms.append(form)


def read_table(folder: Path, schemas: Schemas) -> dict[str, list[Entry]]:
    """The entries by family, which is the name of their file."""
    families: dict[str, list[Entry]] = {}
    seen: set[str] = set()
    for path in sorted(folder.glob("*.yaml")):
        text = path.read_text()
        # Loading alone would keep the last of two equal keys, and say nothing.
        document = yaml.compose(text, yaml.SafeLoader)
        if not isinstance(document, yaml.MappingNode):
            raise TableError(f"{path.name} must map operators to their entries")
        for key, _ in document.value:
            if key.value in seen:
                raise TableError(f"entry '{key.value}' appears twice")
            seen.add(key.value)
        families[path.stem] = [
            _read_entry(name, settings, schemas) for name, settings in yaml.safe_load(text).items()
        ]
    _assign_forms([entry for entries in families.values() for entry in entries], schemas)
    return families
