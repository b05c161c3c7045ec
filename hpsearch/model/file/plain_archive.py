"""The skops archive of a model that holds only plain values, arrays and our own classes.

Importing skops imports all of scikit-learn, and PyTorch and Dask if they are installed. A blend of
networks needs none of that, so it is read and written here. Any other model is left to skops.
"""

import io
import json
import zipfile
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

import numpy as np

from hpsearch.model.file.header import SCHEMA
from hpsearch.model.file.stored_types import is_ours
from hpsearch.utils.migrations import MOVED

Node = dict[str, Any]

_PROTOCOL = 2
_SEQUENCES: dict[str, type] = {"ListNode": list, "TupleNode": tuple}
_SEQUENCE_LOADERS = {kind: loader for loader, kind in _SEQUENCES.items()}
_KEY_TYPES: dict[str, type] = {"builtins.str": str, "builtins.int": int}


class NotPlainError(Exception):
    """The model holds something that only skops knows."""


def dumps(model: Any) -> bytes:
    """Write an archive as `skops.io.dumps` does."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        root = _Writer(archive).node(model)
        root |= {"protocol": _PROTOCOL, "_skops_version": version("skops")}
        archive.writestr(SCHEMA, json.dumps(root), zipfile.ZIP_DEFLATED, compresslevel=1)
    return content.getvalue()


def loads(content: bytes) -> Any:
    """Read as `skops.io.loads` does, but build only the types named here and in `OURS`."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        root = json.loads(archive.read(SCHEMA))
        if root["protocol"] != _PROTOCOL:
            raise NotPlainError
        return _Reader(archive).value(root)


class _Writer:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        # Each value is kept alive, or a later one could be given its `id`.
        self._written: dict[int, tuple[Any, Node]] = {}

    def node(self, value: Any) -> Node:
        if id(value) not in self._written:
            self._written[id(value)] = value, self._fields(value) | {"__id__": id(value)}
        return self._written[id(value)][1]

    def _fields(self, value: Any) -> Node:
        kind = type(value)
        if value is None or kind in (str, int, float, bool):
            return _node("JsonNode", str, content=json.dumps(value), is_json=True)
        if kind in _SEQUENCE_LOADERS:
            return _node(_SEQUENCE_LOADERS[kind], kind, content=list(map(self.node, value)))
        if kind is dict:
            content = {key: self.node(each) for key, each in value.items()}
            key_types = self.node(list(map(type, value)))
            return _node("DictNode", dict, content=content, key_types=key_types)
        if kind is type and value in _KEY_TYPES.values():
            return _node("TypeNode", value)
        if kind is np.ndarray or isinstance(value, np.number | np.bool_):
            return _node("NdArrayNode", kind, **self._array(value))
        if is_ours(f"{kind.__module__}.{kind.__name__}"):
            return _node("ObjectNode", kind, content=self.node(value.__getstate__()))
        raise NotPlainError

    def _array(self, array: Any) -> Node:
        if not array.dtype.hasobject:
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            self._archive.writestr(name := f"{id(array)}.npy", content.getbuffer())
            return {"type": "numpy", "file": name}
        if array.ndim != 1:
            raise NotPlainError
        items = list(map(self.node, array.tolist()))
        return {"content": items, "type": "json", "shape": self.node(array.shape)}


class _Reader:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._built: dict[int, Any] = {}

    def value(self, node: Node) -> Any:
        """Nodes of one `__id__` are one object."""
        if (key := node["__id__"]) not in self._built:
            self._built[key] = self._build(node)
        return self._built[key]

    def _build(self, node: Node) -> Any:
        loader, path = node["__loader__"], f"{node['__module__']}.{node['__class__']}"
        if loader == "JsonNode":
            return json.loads(node["content"])
        if loader in _SEQUENCES and path == f"builtins.{_SEQUENCES[loader].__name__}":
            return _SEQUENCES[loader](map(self.value, node["content"]))
        if (loader, path) == ("DictNode", "builtins.dict"):
            items = zip(self.value(node["key_types"]), node["content"].items(), strict=True)
            return {key_type(key): self.value(each) for key_type, (key, each) in items}
        if loader == "TypeNode" and path in _KEY_TYPES:
            return _KEY_TYPES[path]
        if loader == "NdArrayNode":
            array = self._array(node)
            value = array if path == "numpy.ndarray" else array[()]
            if path == f"numpy.{type(value).__name__}":
                return value
        if loader == "ObjectNode" and is_ours(path):
            return _restored(resolve_name(MOVED.get(path, path)), self.value(node["content"]))
        raise NotPlainError

    def _array(self, node: Node) -> Any:
        if node["type"] == "numpy":
            return np.load(io.BytesIO(self._archive.read(node["file"])), allow_pickle=False)
        if len(self.value(node["shape"])) != 1:
            raise NotPlainError
        return np.fromiter(map(self.value, node["content"]), object)


def _node(loader: str, kind: type, **fields: Any) -> Node:
    names = {"__class__": kind.__name__, "__module__": kind.__module__, "__loader__": loader}
    return names | fields


def _restored(kind: type, state: dict[str, Any]) -> Any:
    instance: Any = object.__new__(kind)
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    return instance
