"""Which components a user means."""

from numbers import Integral
from typing import Any

from tlsdl.errors import InputError, listing
from tlsdl.results.records import ResultRecord


def component_row(result: ResultRecord, component: Any, first: int = 0) -> int:
    """The row of the component with this name, or with this number counted from `first`."""
    names = list(result.components["name"])
    if component in names:
        return names.index(component)
    if isinstance(component, Integral) and not isinstance(component, bool) and 0 <= int(component) - first < len(names):
        return int(component) - first
    raise InputError(
        f"There is no component {component!r}. Give a number from {first} to {first + len(names) - 1}, or a name: "
        f"{listing(names)}."
    )


def component_rows(result: ResultRecord, components: Any) -> list[int]:
    """The same for one component or several, counted from 0."""
    several = [components] if isinstance(components, str | Integral) else components
    return [component_row(result, each) for each in several]


def typed_rows(result: ResultRecord, values: list[str]) -> list[int]:
    """The same for an option's values, where numbers count from 1, and commas part all but a name that has one."""
    names = set(result.components["name"])
    words = [part.strip() for value in values for part in ([value] if value in names else value.split(","))]
    return [component_row(result, int(word) if word.isdecimal() else word, first=1) for word in words if word]
