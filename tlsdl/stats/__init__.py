"""Statistics on a result's raw outputs. docs/statistics.md says which are tests and which only describe."""

from tlsdl.stats.comparison import compare
from tlsdl.stats.findings import Comparison
from tlsdl.stats.maps import ZMaps, group_z, subject_z
from tlsdl.stats.networks import amplitudes, common_units, connectivity, subject_connectivity
from tlsdl.stats.task import task_glm

__all__ = [
    "Comparison",
    "ZMaps",
    "amplitudes",
    "common_units",
    "compare",
    "connectivity",
    "group_z",
    "subject_connectivity",
    "subject_z",
    "task_glm",
]
