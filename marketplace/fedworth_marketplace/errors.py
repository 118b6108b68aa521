"""Refusals that a caller may want to tell apart. After any of them, nothing was done."""

from fedworth.errors import FedworthError, InputError, VerificationError


class AuthenticationError(InputError):
    """The key or invitation is missing, unknown or no longer good."""


class ForbiddenError(InputError):
    """The key is good, but its role may not do this."""


class NotFoundError(InputError):
    """There is no such thing, or it is someone else's."""


class ConflictError(InputError):
    """The request is well formed, but the present state doesn't allow it."""


class InsufficientFundsError(InputError):
    """The account holds less than the request would take from it."""


class TooLargeError(InputError):
    """The request is past one of the server's stated limits."""


class BusyError(InputError):
    """The caller has asked for too much at once. The same request may succeed after `seconds`."""

    def __init__(self, message: str, seconds: int) -> None:
        super().__init__(message)
        self.seconds = seconds


class BehindError(FedworthError):
    """The database lacks a checkpoint that was published, so to sign would fork the log."""


class WrongEntryError(VerificationError):
    """The first entry that is wrong. `index` counts from 0, so it is on line `index + 1`."""

    def __init__(self, index: int, why: str) -> None:
        super().__init__(f"Entry {index} (line {index + 1}) is wrong. {why}")
        self.index = index


class DamagedError(VerificationError):
    """The database disagrees with its signed log. `index` is the entry's, if one is known."""

    def __init__(self, why: str, index: int | None = None) -> None:
        super().__init__(f"The database is damaged. {why}")
        self.index = index
