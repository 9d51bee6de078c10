"""Hold what a host says to the model's annotations, before anything relies on it."""

from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from functools import cache
from types import NoneType, UnionType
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
    """One expression, since a call for each field of each rank is felt with hundreds of hosts."""
    names: dict[str, Any] = {}

    def name(thing: object) -> str:
        names[key := f"_{len(names)}"] = thing
        return key

    source = f"lambda value: {_condition(annotation, 'value', name)}"
    test: Callable[[Any], bool] = eval(source, names)  # Only the model's annotations go into it.
    return test


def _condition(annotation: Any, value: str, name: Callable[[object], str]) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        none_first = sorted(arguments, key=lambda argument: argument is not NoneType)
        return f"({' or '.join(_condition(each, value, name) for each in none_first)})"
    if origin is Literal:
        return f"{value} in {name(arguments)}"
    if annotation is NoneType:
        return f"{value} is None"
    if annotation in (int, float):
        return f"isinstance({value}, {name((annotation, int))}) and abs({value}) <= {_LARGEST}"
    parts = [f"isinstance({value}, {name(origin or annotation)})"]
    if is_dataclass(annotation):
        hints = get_type_hints(annotation).items()
        parts += [_condition(hint, f"{value}.{field}", name) for field, hint in hints]
    elif origin and issubclass(origin, Mapping):
        parts.append(f"all(map({name(_test_for(arguments[1]))}, {value}.values()))")
    elif origin is tuple and ... not in arguments:
        parts.append(f"len({value}) == {len(arguments)}")
        parts += [_condition(each, f"{value}[{at}]", name) for at, each in enumerate(arguments)]
    elif origin:
        parts.append(f"all(map({name(_test_for(arguments[0]))}, {value}))")
    return " and ".join(parts)
