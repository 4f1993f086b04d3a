"""The figures of some comparisons, and one page that shows them with their tables and methods."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tlsdl.plotting.comparisons import plot_comparison
from tlsdl.report.page import template
from tlsdl.results.records import ResultRecord
from tlsdl.stats.findings import LEVEL, Comparison
from tlsdl.stats.writing import stems_of

_MOST_ROWS, _MOST_MAPS = 30, 12


def write_comparison_page(result: ResultRecord, comparisons: Sequence[Comparison], folder: Path) -> None:
    """Write a PNG file for each figure, and comparison.html, which needs no other file."""
    sections = []
    for stem, found in stems_of(comparisons).items():
        table = found.table.sort_values(["p_fwe", "F"], ascending=[True, False])
        significant = table[table["p_fwe"] <= LEVEL]
        components: dict[str, Any] = {stem: None}
        if found.measure == "maps":
            numbers = {name: row + 1 for row, name in enumerate(result.components["name"])}
            components = {f"{stem}_component-{numbers[name]}": name for name in significant["name"][:_MOST_MAPS]}
            table = found.clusters if len(found.clusters) else table
        figures = [_draw(result, found, name, folder / f"{file}.png") for file, name in components.items()]
        shown = table.head(_MOST_ROWS).dropna(axis=1, how="all")
        shown = shown.drop(columns=["error", "peak", "p", *["F"] * ("t" in shown)], errors="ignore")
        html = shown.to_html(index=False, border=0, na_rep="", float_format="{:.3g}".format)
        sections.append({"found": found, "count": len(significant), "figures": figures, "table": html, "file": stem})
    notes = list(dict.fromkeys(note for each in comparisons for note in each.notes))
    page = template("comparison.html.j2").render(sections=sections, notes=notes, level=LEVEL)
    (folder / "comparison.html").write_text(page, encoding="utf-8", errors="replace")


def _draw(result: ResultRecord, found: Comparison, component: str | None, path: Path) -> str:
    is_matrix = found.measure in ("connectivity", "partial")
    figure = Figure((7, 6) if is_matrix else (8, 4), layout="constrained")
    plot_comparison(result, found, component, ax=figure.subplots())
    figure.savefig(path, dpi=150)
    return b64encode(path.read_bytes()).decode()
