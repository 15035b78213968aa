"""Errors whose message is all that a user needs: the cause and the remedy."""

import difflib
from collections.abc import Iterable


class UsageError(Exception):
    """A command, a build or a file that one of them reads is not as it must be."""


class SettingError(ValueError):
    """A setting has a value that it cannot take."""


class ActivationError(ImportError):
    """A backend cannot be activated in this process."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest choice, with a leading space, or nothing."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[matches[0]]}'?" if matches else ""
