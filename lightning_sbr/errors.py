"""The one exception that the command line reports without a traceback."""

from collections.abc import Collection
from difflib import get_close_matches


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy."""


def suggest(word: str, choices: Collection[str]) -> str:
    """A sentence for the message about a misspelt word, if it resembles one of the choices.

    >>> suggest("srgn", ["srgnn", "stamp"])
    ' Did you mean srgnn?'
    """
    return "".join(f" Did you mean {match}?" for match in get_close_matches(word, choices, n=1))
