"""The model's values as JSON and back. The annotations choose each class, never the file."""

from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, lru_cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from runwatch.model.secrets import mask_secrets
from runwatch.model.text import plain

LAST_TIME = 1e11  # later ones have no date
_LARGEST = 2**63 - 1  # what a numpy column holds
_VERBATIM = frozenset({"host", "hosts", "path", "patterns"})  # masking would change their meaning
_EXACT = frozenset({"path", "patterns"})  # made fit to show only where they are shown

_Reader = Callable[[Any], Any]


def to_json(value: Any, name: str = "") -> Any:
    """Text is masked on the way."""
    if value is None or isinstance(value, int | float | bytes):
        return value
    if isinstance(value, str):
        return value if name in _VERBATIM else _masked(value)
    if isinstance(value, tuple | list):
        return [to_json(item, name) for item in value]
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return {name: to_json(getattr(value, name), name) for name in _field_names(value.__class__)}


def from_json(value: Any, annotation: Any) -> Any:
    """Raises TypeError. Unknown fields are passed over, and missing ones take their defaults."""
    return _reader(annotation)(value)


@lru_cache(4096)
def _masked(text: str) -> str:
    raw = text.encode(errors="surrogatepass")
    masked = mask_secrets(raw)
    return text if masked == raw else masked.decode(errors="replace")


@cache
def _field_names(kind: Any) -> tuple[str, ...]:
    return tuple(each.name for each in fields(kind))


@cache
def _reader(annotation: Any) -> _Reader:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if is_dataclass(annotation):
        return _object_reader(annotation)
    if annotation in (int, float):
        return lambda value: _number(value, annotation)
    if annotation in (str, bool, bytes):
        return lambda value: _exactly(value, annotation)
    if origin is Literal:
        return lambda value: _if(value in arguments, value)
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        present = _reader(arguments[0])
        return lambda value: None if value is None else present(value)
    if origin is tuple and arguments[1:] == (...,):
        item = _reader(arguments[0])
        return lambda value: tuple(map(item, _exactly(value, list)))
    if origin is Mapping and arguments[0] is str:
        item = _reader(arguments[1])
        return lambda value: {key: item(each) for key, each in _exactly(value, dict).items()}
    raise NotImplementedError(f"recordings have no form for {annotation}")


def _object_reader(kind: Any) -> _Reader:
    readers = [(name, _reader(hint)) for name, hint in get_type_hints(kind).items()]
    times = [name for name, _ in readers if name == "at" or name.endswith("_at")]

    def read(value: Any) -> Any:
        _exactly(value, dict)
        for name in times:
            _if(abs(value.get(name) or 0) < LAST_TIME, value)
        value = {name: each if name in _EXACT else _fit(each) for name, each in value.items()}
        return kind(**{name: reader(value[name]) for name, reader in readers if name in value})

    return read


def _fit(value: Any) -> Any:
    """A file has not passed the collectors, which keep control codes out of names."""
    if type(value) is list:
        return list(map(_fit, value))
    return plain(value) if type(value) is str and not value.isprintable() else value


def _number(value: Any, kind: type) -> Any:
    if type(value) is float and kind is float:  # `--hang-after inf` must not shut a recording
        return value
    _if(type(value) in (int, float) and abs(value) <= _LARGEST, value)
    return value if kind is float else int(value)


def _exactly(value: Any, kind: type) -> Any:
    return _if(type(value) is kind, value)


def _if(fits: bool, value: Any) -> Any:
    if not fits:
        raise TypeError("a value is of the wrong kind")
    return value
