"""The ways in which a run can go wrong, and the wording that they share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """The error for something that the user has to mend, in the experiment, the data or the command.

    It is shown without a traceback, so its message should say where the fault is, what it is, and what to do.
    """


class DataError(InputError):
    """A clip can't be read. That is no method's fault, even when it comes to light inside one."""


class MethodError(Exception):
    """The error for a method that raised, crashed or broke its contract. Only the rows that use it fail.

    Parameters
    ----------
    message : str
        What went wrong, and in which method.
    details : str
        The traceback, if there is one.
    """

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message, details)
        self.message = message
        self.details = details

    def __str__(self) -> str:
        return self.message


@contextmanager
def located(where: str) -> Iterator[None]:
    """Put a file or a key in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None


@contextmanager
def essential(key: str, *, name_key: bool = True) -> Iterator[None]:
    """No row can do without its datasets and protocol, so a fault in one of those stops the run."""
    try:
        yield
    except MethodError as error:
        raise InputError(f"{key}: {error}") from None
    except InputError as error:
        raise InputError(f"{key}: {error}" if name_key else str(error)) from None


def describe(error: BaseException) -> str:
    """An exception in one line. Its type is left out where the message was written for users."""
    if isinstance(error, InputError | MethodError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if near := get_close_matches(word.lower(), by_lower_case, n=1):
        return f'Did you mean "{by_lower_case[near[0]]}"?'
    return f"Choose from: {some(sorted(by_lower_case.values()), 12)}." if by_lower_case else "There are none."


def some(names: Sequence[str], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit} more"


def count(number: int, noun: str) -> str:
    """``1 clip``, ``1,200 clips``."""
    plural = "es" if noun.endswith("s") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"
