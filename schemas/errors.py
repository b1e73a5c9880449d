"""Errors whose message is all that a user needs: the command line prints no traceback."""


class LedgerError(Exception):
    """The work cannot be done, and trying again will not help."""

    exit_code = 1


class UsageError(LedgerError):
    """The command line or the config is wrong."""

    exit_code = 2


class UnavailableError(LedgerError):
    """A server or scheduler did not answer, and may later."""
