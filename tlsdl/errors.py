"""What tlsdl raises on purpose, and the wording that its messages share."""

from collections.abc import Iterable


class InputError(ValueError):
    """Something that the user can mend. The message names the file, the cause and the remedy."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before it converged. The message says what to change."""


def listing(items: Iterable[object], most: int = 12) -> str:
    """The first few of `items`, for a message."""
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if len(words) > most else "")
