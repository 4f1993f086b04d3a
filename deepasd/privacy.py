"""What a model keeps in place of people: means over groups of them, and salted digests of names."""

import re
import secrets
import unicodedata
from collections.abc import Iterable
from hashlib import pbkdf2_hmac
from typing import Any

import numpy as np

from tlsdl.compute.arrays import Array

FEWEST_PEOPLE = 5  # In a group whose mean is embedded, and in a category whose name is kept.
# Part of the saved format, as is `_person`. A guess costs a few milliseconds, and so does each real person.
_ROUNDS = 20_000


def microaggregate(values: Array) -> Array:
    """People × columns, with each row replaced by the mean over a group of similar people.

    The person furthest from the mean of those who are left is grouped with their nearest neighbours, until all are.
    """
    means, left = values.astype(np.float64), np.arange(len(values))
    while len(left):
        rest = means[left]
        furthest = rest[np.square(rest - rest.mean(0)).sum(1).argmax()]
        nearest = left[np.square(rest - furthest).sum(1).argsort(kind="stable")]
        group, left = np.split(nearest, [FEWEST_PEOPLE if len(left) >= 2 * FEWEST_PEOPLE else len(left)])
        means[group] = means[group].mean(0)
    return means


def new_salt() -> str:
    return secrets.token_hex(16)


def digest(text: str, salt: str) -> str:
    return pbkdf2_hmac("sha256", text.encode(errors="surrogatepass"), bytes.fromhex(salt), _ROUNDS, 16).hex()


def record_people(names: Iterable[str]) -> dict[str, Any]:
    """What `are_recorded` needs. The digests are sorted, so that their order tells nothing."""
    salt = new_salt()
    return {"salt": salt, "digests": sorted(digest(_person(name), salt) for name in names)}


def are_recorded(record: dict[str, Any], names: Iterable[str]) -> list[bool]:
    digests = set(record["digests"])
    return [digest(_person(name), record["salt"]) in digests for name in names]


def _person(name: str) -> str:
    """Without the session, letter case and the zeros that spreadsheets drop, which differ between tables."""
    label = unicodedata.normalize("NFKC", name).casefold().partition("_ses-")[0]
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", label)
