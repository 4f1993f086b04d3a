"""Every method that the real-data benchmarks fit, behind one call."""

from typing import Any

import baselines
import tlsdl
from benchmarks.peers import PEERS, fit_peer

# Of 1, 2, 3, 5 and nilearn's 10, an alpha of 5 does best on these scans.
NILEARN: dict[str, tuple[str, dict[str, Any]]] = {name: (name, {}) for name in PEERS}
NILEARN["dictlearning-tuned"] = ("dictlearning", {"alpha": 5})
METHODS = ["default", "paper", *baselines.METHODS, *NILEARN]


def fit(method: str, runs: Any, K1: int, mask: Any, **options: Any) -> Any:
    """Any of `METHODS`, with its own defaults. Of `options`, nilearn's take only `random_state`."""
    if method in NILEARN:
        peer, settings = NILEARN[method]
        return fit_peer(peer, runs, K1, mask, random_state=options.get("random_state", 0), **settings)
    if method in baselines.METHODS:
        return baselines.fit(runs, K1, method, mask=mask, **options)
    return tlsdl.fit(runs, K1, preset="paper" if method == "paper" else "default", mask=mask, **options)
