"""What a comparison found, as a matplotlib figure."""

from __future__ import annotations

from dataclasses import replace
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np

from tlsdl.errors import InputError
from tlsdl.plotting.arguments import axes, literal, name_of
from tlsdl.plotting.colours import BLUE, CORRELATIONS, GREEN, ORANGE, PURPLE, SKY, VERMILION
from tlsdl.plotting.maps import plot_map
from tlsdl.quality.systems import order_by_system
from tlsdl.results.records import ResultRecord
from tlsdl.results.selection import component_row
from tlsdl.stats.findings import LEVEL, Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_comparison(
    result: ResultRecord, comparison: Comparison, component: int | str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw people's values by group, the matrix of edges, or the thresholded map, according to the measure.

    Parameters
    ----------
    result : Result
        The one that was compared.
    comparison : Comparison
        From `tlsdl.stats.compare`. A star marks a family-wise p of 0.05 or less, and maps show only such voxels.
    component : int or str, optional
        A network's row or name. By default groups are drawn for every network, and a slope or a map for the strongest.
    ax : Axes, optional
        New by default.

    Returns
    -------
    Axes
    """
    statistic, symbol = (comparison.F, "F") if np.isnan(comparison.t).all() else (comparison.t, "t")
    names, table = result.components["name"], comparison.table
    if comparison.measure in ("connectivity", "partial"):
        return _edges(result, comparison, statistic, symbol, ax)
    if component is not None:
        table = table[table["name"] == names.iloc[component_row(result, component)]]
        if table.empty:
            raise InputError(f"The component {component!r} was not tested.")
    strongest = table.sort_values(["p_fwe", "F"], ascending=[True, False]).index[0]
    if comparison.measure == "maps":
        kept = np.where(comparison.p_fwe <= LEVEL, statistic, 0)
        ax = plot_map(replace(result, group=replace(result.group, maps=kept)), table["name"][strongest], ax=ax)
        ax.set_title(literal(f"{table['name'][strongest]}: {symbol}, {comparison.description}"))
        return ax
    if comparison.labels.dtype.kind == "f":
        ax = axes(ax, 4.5, 3.2)
        ax.plot(comparison.labels, comparison.values[strongest], "o", color=BLUE, markersize=4)
        title = f"{table['name'][strongest]}, family-wise p = {table['p_fwe'][strongest]:.2g}"
        ax.set(title=literal(title), xlabel=literal(comparison.labels.name), ylabel=_label(comparison))
        return ax
    ax = axes(ax, 3 + 0.45 * len(table), 3.8)
    groups = comparison.values[table.index].groupby(comparison.labels)
    width, jitter = 0.8 / len(groups), np.random.default_rng(0).uniform
    for place, ((_, values), colour) in enumerate(zip(groups, cycle((BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY)))):
        centres = np.arange(len(table)) + (place + 0.5) * width - 0.4
        spots = centres + width * jitter(-0.3, 0.3, values.shape)
        ax.plot(spots.ravel(), values.to_numpy().ravel(), "o", color=colour, markersize=3)
        ax.hlines(values.mean(), centres - width / 2, centres + width / 2, color="black", linewidth=1.2, zorder=3)
    ticks = table["name"] if "contrast" not in table else table["contrast"] + ": " + table["name"]
    ticks = ticks + np.where(table["p_fwe"] <= LEVEL, " *", "")
    ax.set_xticks(range(len(table)), list(map(literal, ticks)), rotation=90, fontsize=8)
    ax.set(title=literal(comparison.description), ylabel=_label(comparison))
    if len(groups) > 1:
        labels = [literal(label) for label, _ in groups]
        ax.legend(ax.lines[-len(labels) :], labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _label(comparison: Comparison) -> str:
    return f"{comparison.measure.capitalize()} ({comparison.units})"


def _edges(result: ResultRecord, comparison: Comparison, statistic: np.ndarray, symbol: str, ax: Axes | None) -> Axes:
    from matplotlib.colors import LinearSegmentedColormap

    rows = [row for row in order_by_system(result.components) if np.isfinite(statistic[row]).any()]
    matrix, limit = statistic[np.ix_(rows, rows)], np.nanmax(abs(statistic), initial=1)
    ax = axes(ax, 4 + len(rows) / 8, 3 + len(rows) / 8)
    colours = LinearSegmentedColormap.from_list("statistic", CORRELATIONS).with_extremes(bad="#cccccc")
    ax.figure.colorbar(ax.imshow(matrix, colours, vmin=-limit, vmax=limit), ax=ax, label=symbol)
    ax.plot(*np.nonzero(comparison.p_fwe[np.ix_(rows, rows)] <= LEVEL), "*", color="white", markeredgecolor="black")
    names = [name_of(result, row) for row in rows]
    ax.set_xticks(range(len(rows)), names, rotation=90, fontsize=7)
    ax.set_yticks(range(len(rows)), names, fontsize=7)
    ax.set_title(literal(f"{comparison.measure.capitalize()}, {comparison.description}"))
    return ax
