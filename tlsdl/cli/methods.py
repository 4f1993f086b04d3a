"""From --method, --preset and --set to a method. Other packages add theirs through the tlsdl.methods entry points."""

from ast import literal_eval
from dataclasses import fields
from importlib.metadata import entry_points
from math import inf
from pkgutil import resolve_name
from typing import Any, get_type_hints

from tlsdl.errors import InputError

_PRESETS = {"default": "tlsdl.layers.preset:Default", "paper": "tlsdl.paper:Paper"}
_WORDS = {"true": True, "false": False, "none": None}


def choose_method(name: str | None, preset: str | None, assignments: list[str]) -> Any:
    """An instance of the named method, with each "setting=value" of `assignments`."""
    from tlsdl.cohort import check_setting

    if preset is not None and preset not in _PRESETS:
        raise InputError(f"--preset is default or paper, not {preset!r}.")
    chosen = preset or "default" if name is None or name.lower() == "tlsdl" else name.lower()
    if preset not in (None, "default", chosen):
        raise InputError(f"--preset {preset} is a version of TLSDL, not of {name}. Give --preset or --method.")
    known = _PRESETS | {plugin.name: plugin.value for plugin in entry_points(group="tlsdl.methods")}
    if chosen not in known:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(known)}.")
    method = resolve_name(known[chosen])
    names, hints, settings = [field.name for field in fields(method)], get_type_hints(method), {}
    for assignment in assignments:
        setting, mark, text = assignment.partition("=")
        setting = setting.strip().replace("-", "_")
        if not mark or setting not in names:
            raise InputError(f"--set {assignment}: give NAME=VALUE, where {chosen}'s names are {', '.join(names)}.")
        settings[setting] = _value(text.strip())
        check_setting(setting, settings[setting], hints[setting], least=-inf)  # Its limits are the method's to check.
    return method(**settings)


def _value(text: str) -> Any:
    try:
        return literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)
