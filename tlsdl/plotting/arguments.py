"""What the plotting functions do with the arguments that they share."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tlsdl.quality.systems import order_by_system, system_of
from tlsdl.results.records import ResultRecord

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: Axes | None, width: float, height: float) -> Axes:
    """`ax`, or new axes on a figure of this size in inches."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(width, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def literal(text: object) -> str:
    """Matplotlib would read what lies between two dollar signs as a formula."""
    return str(text).replace("$", r"\$")


def name_of(result: ResultRecord, row: int) -> str:
    """A component's name, and its system if it has one."""
    component = result.components.iloc[row]
    return literal(": ".join(filter(None, [component["name"], system_of(component)])))


def found_rows(result: ResultRecord) -> list[int]:
    """The components that anyone has, system by system."""
    return [row for row in order_by_system(result.components) if result.components["prevalence"].iloc[row] > 0]
