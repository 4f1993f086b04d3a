"""The synthetic benchmark's tables, as Markdown."""

from collections.abc import Iterator

import pandas as pd

from benchmarks.markdown import markdown
from benchmarks.sweep.measures import SCORES
from benchmarks.sweep.methods import GROUPS, TITLES
from benchmarks.sweep.running import CASE

_HEADINGS = {
    "time_courses": "Time courses",
    "maps": "Maps",
    "group_time_courses": "Group time courses",
    "group_maps": "Group maps",
    "correspondence": "Correspondence",
    "outliers_found": "Outliers found",
    "others_flagged": "Other frames flagged",
    "excess_likeness": "Excess likeness",
    "connectivity_error": "Connectivity error",
}
_SUBJECT = SCORES[:2]


def credited(scores: pd.DataFrame) -> pd.DataFrame:
    """For each cohort, method and score, the better of the fits to plain and to smoothed data."""
    scores = scores[scores["measure"].isin([*SCORES, "source_time_course", "source_map"])]
    keys = [*CASE, "method", "measure", "source"]
    return scores.groupby(keys, observed=True, dropna=False, sort=False)["value"].max().reset_index()


def tables(scores: pd.DataFrame) -> str:
    """Every table that `scores` can fill. The detailed ones are of the first scenario."""
    return "\n\n".join(f"### {title}\n\n{table}" for title, table in _tables(scores)) + "\n"


def _tables(scores: pd.DataFrame) -> Iterator[tuple[str, str]]:
    scenario = main_scenario(scores)
    best, plain = credited(scores), scores[scores["smoothing"] == 0]
    own_best, own_plain = best[best["scenario"] == scenario], plain[plain["scenario"] == scenario]
    cohorts = f"{len(own_plain[CASE].drop_duplicates())} cohorts of the {scenario} scenario"
    yield f"Mean r on {cohorts}, with or without smoothing", _numbers("Method", _means(own_best, SCORES))
    yield "The same, without smoothing for any but the default", _numbers("Method", _means(own_plain, list(_HEADINGS)))
    yield "Time courses / maps, by overlap", _pairs("ρ", own_best, "rho", _SUBJECT, transpose=True)
    if (ratios := error_ratios(own_best)) is not None:
        yield "The default's error (1 − r) over that of the best baseline or peer", _numbers("ρ", ratios, 2)
    by_source = ["source_time_course", "source_map"]
    yield "The paper's Table 2: each source's group time course / map", _pairs("Source", own_best, "source", by_source)
    if scores["scenario"].nunique() > 1:
        yield "Time courses / maps, by scenario", _pairs("Scenario", best, "scenario", _SUBJECT)
        for name in scores["method"].cat.categories.intersection(GROUPS["presets"]):
            checks = _means(plain[plain["method"] == name], list(_HEADINGS)[2:], "scenario")
            yield f"{TITLES[name]}: the other measures, by scenario", _numbers("Scenario", checks)


def main_scenario(scores: pd.DataFrame) -> str:
    return "paper" if (scores["scenario"] == "paper").any() else min(scores["scenario"])


def error_ratios(scores: pd.DataFrame) -> pd.DataFrame | None:
    """By ρ and over all; the rival is whichever is best in that cell. None without the default or a rival."""
    errors = {"All": 1 - _means(scores, _SUBJECT)}
    errors |= {f"{rho:g}": 1 - _means(rows, _SUBJECT) for rho, rows in scores.groupby("rho")}
    rivals = errors["All"].index.difference(GROUPS["presets"] + GROUPS["controls"])
    if "default" not in errors["All"].index or rivals.empty:
        return None
    return pd.DataFrame({key: error.loc["default"] / error.loc[rivals].min() for key, error in errors.items()}).T


def _means(scores: pd.DataFrame, measures: list[str], by: str = "method") -> pd.DataFrame:
    means = scores.groupby([by, "measure"], observed=True)["value"].mean().unstack()
    return means.reindex(columns=measures).set_axis(list(means.index))


def _cell(value: float, digits: int) -> str:
    return "–" if pd.isna(value) else f"{value:z.{digits}f}"


def _label(key: object) -> str:
    return f"{key:g}" if isinstance(key, float) else (TITLES | _HEADINGS).get(str(key), str(key))


def _numbers(corner: str, table: pd.DataFrame, digits: int = 3) -> str:
    name = _label if corner == "Method" else str
    rows = [[name(key), *(_cell(value, digits) for value in row)] for key, row in table.iterrows()]
    return markdown([corner, *map(_label, table.columns)], rows)


def _pairs(corner: str, scores: pd.DataFrame, by: str, measures: list[str], transpose: bool = False) -> str:
    """Two measures in each cell, with a row for each value of `by` and a column for each method, or the reverse."""
    scores = scores[scores["measure"].isin(measures)]
    means = scores.groupby([by, "method", "measure"], observed=True)["value"].mean().unstack()
    cells = means[measures].map(_cell, digits=2).agg(" / ".join, axis=1).unstack()
    if transpose:
        header = ["Method", *(f"{corner} = {_label(key)}" for key in cells.index)]
        return markdown(header, [[_label(name), *column] for name, column in cells.items()])
    return markdown([corner, *map(_label, cells.columns)], [[str(key), *row] for key, row in cells.iterrows()])
