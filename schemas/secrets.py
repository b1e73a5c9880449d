"""Secrets are never in the config: `NAME_file` names a file, or `NAME_env` a variable."""

import os
from pathlib import Path

from jobledger.schemas.errors import UsageError


def read_secret(name: str, file: Path | None, variable: str | None) -> str | None:
    """The secret, less its line end; None if the config gives neither key."""
    if file and variable:
        raise UsageError(f"give `{name}_file` or `{name}_env`, not both")
    if variable:
        text, place = os.environ.get(variable, ""), f"the variable {variable}"
    elif file:
        try:
            text, place = file.read_text("utf-8-sig"), str(file)
        except OSError as error:
            raise UsageError(f"`{name}_file`: cannot read {file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise UsageError(f"`{name}_file`: {file} is not UTF-8 text") from None
    else:
        return None
    secret = text.strip("\r\n")
    # HTTP libraries quote a header that has a line break in their error message.
    if not secret or not secret.isprintable():
        raise UsageError(f"{place} must hold the {name}, on one line")
    return secret
