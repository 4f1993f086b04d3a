"""Occupancy and dwell, as values that a comparison tests."""

import numpy as np

from tlsdl.errors import InputError
from tlsdl.results.records import ResultRecord
from tlsdl.stats.measured import Measured
from tlsdl.stats.states.summary import Visits


def measure_states(result: ResultRecord, measure: str, found: Visits) -> Measured:
    if list(found.occupancy.index) != result.subjects.names:
        raise InputError("These states were found in another result. Give dynamics=stats.dynamics(result).")
    if found.n_states == 1:
        raise InputError(f"Everyone is always in the one state, so there is no {measure} to compare.")
    values, unit = found.occupancy.to_numpy(), "share of frames"
    if measure == "dwell":
        values, unit, t_rs = found.dwell.to_numpy(), "frames", [subject.t_r for subject in result.subjects]
        if all(t_rs) and len(set(t_rs)) > 1:
            values, unit = values * np.array(t_rs)[:, None], "seconds"
    states, names = np.arange(found.n_states), found.occupancy.columns.to_numpy()
    return Measured(values, states, states.shape, [(range(len(states)), 1)], {"name": names}, unit)
