"""What the plotting functions do with the arguments that they share."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING

from tlsdl.errors import InputError, listing
from tlsdl.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """`ax`, or new axes on a figure of this size in inches."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def row_of(result: Result, component: int | str) -> int:
    names = list(result.components["name"])
    if component in names:
        return names.index(component)
    if isinstance(component, Integral) and -len(names) <= component < len(names):
        return int(component) % len(names)
    raise InputError(
        f"There is no component {component!r}. Give a row from 0 to {len(names) - 1}, or {listing(names)}."
    )


def literal(text: object) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def name_of(result: Result, row: int) -> str:
    return literal(result.components["name"].iloc[row])
