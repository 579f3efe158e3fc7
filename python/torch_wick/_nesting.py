"""How tensors nest in a model's arguments and results, as the JSON that a file keeps."""

import collections
import importlib
import json
from collections.abc import Iterator
from typing import Any

from torch import Tensor
from torch.utils import _pytree as pytree

Node = dict[str, Any]

_PLAIN = {tuple: "tuple", list: "list", dict: "dict", collections.OrderedDict: "ordered"}
_CONSTANTS = (bool, int, float, str, type(None))


def describe(spec: Any, leaves: Iterator[Node]) -> Node:
    """`leaves` gives `{"tensor": place}`, `{"number": place}` or `{"constant": value}`."""
    if spec.is_leaf():
        return next(leaves)
    node: Node = {"items": [describe(child, leaves) for child in spec.children()]}
    if spec.type in _PLAIN:
        node |= {"kind": _PLAIN[spec.type], "keys": spec.context}
    elif spec.type is collections.namedtuple:
        node |= {"kind": "record", "name": spec.context.__name__, "keys": spec.context._fields}
    else:
        # Such as the results of Hugging Face's models, and dataclasses.
        keys = spec.context
        node |= {"kind": "class", "module": spec.type.__module__, "name": spec.type.__qualname__}
        node |= {"keys": None if isinstance(keys, type) else keys}
    try:
        json.dumps(node["keys"])
    except TypeError:
        raise TypeError(f"wick: a file cannot describe a {spec.type.__name__}") from None
    return node


def constant(value: object, name: str) -> Node:
    if not isinstance(value, _CONSTANTS):
        raise TypeError(f"wick: '{name}' is a {type(value).__name__}, which a file cannot hold")
    return {"constant": value}


def _registered(node: Node) -> Any:
    """The class, if this process can have it."""
    try:
        found: Any = importlib.import_module(node["module"])
        for name in node["name"].split("."):
            found = getattr(found, name)
    except (ImportError, AttributeError):
        return None
    return pytree.SUPPORTED_NODES.get(found)


def _field_names(node: Node) -> Any:
    """A dataclass lists the fields that it has, and then those that are None."""
    keys = node["keys"]
    return keys[0] if isinstance(keys, list) and keys and isinstance(keys[0], list) else keys


def build(node: Node, tensors: list[Tensor]) -> Any:
    if "items" not in node:
        if "number" in node:
            return tensors[node["number"]].item()
        return tensors[node["tensor"]] if "tensor" in node else node["constant"]
    items, kind = [build(item, tensors) for item in node["items"]], node["kind"]
    if kind == "record":
        if "type" not in node:
            node["type"] = collections.namedtuple(node["name"], node["keys"])
        return node["type"](*items)
    if kind == "class":
        if "type" not in node:
            node["type"] = _registered(node)
        if node["type"] is not None:
            return node["type"].unflatten_fn(items, node["keys"])
    keys = _field_names(node)
    if not isinstance(keys, list) or len(keys) != len(items):
        return items if kind == "list" else tuple(items)
    keys = [tuple(key) if isinstance(key, list) else key for key in keys]
    return (collections.OrderedDict if kind == "ordered" else dict)(zip(keys, items, strict=True))


def gather(node: Node, value: Any, name: str, tensors: dict[int, Tensor]) -> None:
    """Takes the tensors out of an argument, which must nest as the example did."""
    if "tensor" in node:
        if not isinstance(value, Tensor):
            raise TypeError(f"wick: '{name}' must be a tensor, not {type(value).__name__}")
        tensors[node["tensor"]] = value
    elif "constant" in node:
        is_nan = isinstance(value, float) and repr(value) == repr(node["constant"])
        if isinstance(value, Tensor) or (value != node["constant"] and not is_nan):
            raise ValueError(f"wick: the model was exported for {name}={node['constant']!r} alone")
    else:
        keys = _field_names(node) if node["kind"] != "record" else None
        if isinstance(keys, list) and len(keys) == len(node["items"]):
            given = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            extra = [key for key in given if key not in keys and given[key] is not None]
            if extra or any(key not in given for key in keys):
                raise TypeError(f"wick: '{name}' must have the keys {keys}, not {list(given)}")
            items = [(key, given[key]) for key in keys]
        elif isinstance(value, list | tuple) and len(value) == len(node["items"]):
            items = list(enumerate(value))
        else:
            raise TypeError(f"wick: '{name}' must be a sequence of {len(node['items'])}")
        for child, (key, item) in zip(node["items"], items, strict=True):
            gather(child, item, f"{name}[{key!r}]", tensors)
