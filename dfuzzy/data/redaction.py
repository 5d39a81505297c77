"""Keeping the credentials that a URL can carry out of messages."""

import contextlib
import re
import traceback
from collections.abc import Iterator

_USER = re.compile(r"(?<=://)[^\s/]+@")
_QUERY = re.compile(r"\?[^\s\"'?=/]+=[^\s\"]*[^\s\"'),.;:]")


def redacted(text: object) -> str:
    """Text without the users, passwords and query strings of its URLs.

    >>> redacted("no file at https://ann:secret@host/a.csv?sig=secret; check the path")
    'no file at https://***@host/a.csv?***; check the path'
    """
    return _QUERY.sub("?***", _USER.sub("***@", str(text)))


@contextlib.contextmanager
def redacting() -> Iterator[None]:
    """Replace an error that would show a credential, itself or through its causes."""
    try:
        yield
    except Exception as error:
        shown = "".join(traceback.format_exception(error, limit=0))
        if redacted(shown) == shown:
            raise
        # Other libraries' errors cannot be made from a message alone.
        own = type(error).__module__.startswith(("builtins", "dfuzzy"))
        kind = type(error) if own and not isinstance(error, UnicodeError) else OSError
        raise kind(redacted(error)) from None
