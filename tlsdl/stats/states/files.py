"""Brain states as tables, in which states count from 1."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.errors import InputError
from tlsdl.inputs.bids import read_json
from tlsdl.results.destination import settle
from tlsdl.results.records import ResultRecord
from tlsdl.results.tsv import read_table, write_table
from tlsdl.stats.states.summary import Dynamics, Visits

MANIFEST = "dynamics.json"


def write_dynamics(result: ResultRecord, found: Dynamics, folder: Path) -> dict[str, Any]:
    """Write the tables, and return what the manifest should record."""
    names, people, numbers = result.components["name"].to_numpy(), found.occupancy.index, np.arange(found.n_states) + 1
    state, row, column = np.nonzero(np.triu(np.isfinite(found.states), 1))
    edges = {"state": state + 1, "name": names[row], "other": names[column], "r": found.states[state, row, column]}
    moves = pd.MultiIndex.from_product([people, numbers, numbers], names=["subject", "from", "to"])
    sequences = pd.concat(
        subject.frames[["run", "frame"]].assign(subject=subject.name, state=states + 1)
        for subject, states in zip(result.subjects, found.sequences)
    )
    sequences = sequences.assign(state=sequences["state"].astype("Int64").replace(0, pd.NA))
    tables = {
        "states": pd.DataFrame(edges),
        "occupancy": found.occupancy.reset_index(),
        "dwell": found.dwell.reset_index(),
        "transitions": pd.Series(found.transitions.ravel(), moves, name="share").reset_index(),
        "sequences": sequences[["subject", "run", "frame", "state"]],
    }
    about: dict[str, Any] = {"fingerprint": result.fingerprint, "method": found.method, "states": found.n_states}
    about["types"] = {name: write_table(folder / f"{name}.tsv", table) for name, table in tables.items()}
    return about | {"support": found.support and vars(found.support), "methods": found.methods, "notes": found.notes}


def read_visits(result: ResultRecord, folder: Path) -> Visits:
    """What a comparison needs of the states that were written for this result."""
    settle(folder)
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} holds no brain states. Run tlsdl dynamics first, or give its folder in --dynamics.")
    about = read_json(folder / MANIFEST)
    if about.get("fingerprint") != result.fingerprint:
        raise InputError(f"The states in {folder} are those of another result. Run tlsdl dynamics on this one.")
    tables = (read_table(folder / f"{name}.tsv", about["types"][name]) for name in ("occupancy", "dwell"))
    occupancy, dwell = (table.set_index("subject").reindex(result.subjects.names) for table in tables)
    return Visits(occupancy, dwell, about["methods"], about["notes"])
