"""Hold what a host says to the model's annotations, before anything relies on it."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from runwatch.collectors.probe.frames import Garbled

_LARGEST = 2**63 - 1  # what a numpy column holds; NaN and infinity fail the comparison too

T = TypeVar("T")


def checked(value: T, annotation: Any = None) -> T:
    """`value`, if it is what the annotation says; by default, what its own class says."""
    annotation = annotation or type(value)
    if not _test_for(annotation)(value):
        raise Garbled("a value is of the wrong kind")
    return value


@cache
def _test_for(annotation: Any) -> Callable[[Any], bool]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation in (int, float):
        return lambda value: isinstance(value, int | annotation) and abs(value) <= _LARGEST
    if is_dataclass(annotation):
        fields = [(name, _test_for(hint)) for name, hint in get_type_hints(annotation).items()]
        return lambda value: (
            type(value) is annotation and all(test(getattr(value, name)) for name, test in fields)
        )
    if origin is None:
        return lambda value: isinstance(value, annotation)
    if origin is Literal:
        return lambda value: value in arguments
    tests = [_test_for(argument) for argument in arguments if argument is not ...]
    if origin in (Union, UnionType):
        return lambda value: any(test(value) for test in tests)
    if issubclass(origin, Mapping):
        return lambda value: isinstance(value, origin) and all(map(tests[1], value.values()))
    if origin is tuple and ... not in arguments:
        return lambda value: (
            isinstance(value, tuple)
            and len(value) == len(tests)
            and all(test(item) for test, item in zip(tests, value, strict=True))
        )
    return lambda value: isinstance(value, origin) and all(map(tests[0], value))
