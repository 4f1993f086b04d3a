"""Separate multi-subject fMRI into brain networks. Start with `tlsdl.fit`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tlsdl.errors import ConvergenceWarning, InputError
from tlsdl.version import __version__

if TYPE_CHECKING:
    from tlsdl.estimator import TLSDL
    from tlsdl.pipeline import apply, fit
    from tlsdl.results.loading import load
    from tlsdl.results.records import Result

__all__ = ["TLSDL", "ConvergenceWarning", "InputError", "Result", "__version__", "apply", "fit", "load"]

# Names load on first use, so that `tlsdl --help` does not wait for NumPy, Numba and scikit-learn.
_HOMES = {"TLSDL": "estimator", "Result": "result", "apply": "pipeline", "fit": "pipeline", "load": "outputs.loading"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"tlsdl.{_HOMES[name]}"), name)
    if name in ("plotting", "stats"):
        return import_module(f"tlsdl.{name}")
    raise AttributeError(f"module 'tlsdl' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "plotting", "stats"]
