"""The error that a user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class PGCLError(ValueError):
    """Raised for bad input or a bad setting. The `pgcl` program prints its message, and exits with 2."""


class DiskFullError(PGCLError):
    """There was no room to write `filename`."""

    def __init__(self, filename: str) -> None:
        super().__init__(filename)
        self.filename = filename

    def __str__(self) -> str:
        return f"The disk is full: there is no room to write {self.filename}. Free some space, and try again."


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, or nothing when none is near."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(word.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""
