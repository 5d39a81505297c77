"""Keeping the credentials that a URL can carry out of messages."""

import contextlib
import re
from collections.abc import Iterator

_USER = re.compile(r"(?<=://)[^\s/]+@")
_QUERY = re.compile(r"\?[^\s\"'?=/]+=[^\s\"]*[^\s\"'),.;:]")
# Their errors hold the request's headers, and some cannot be pickled for the way to the client.
_NETWORK_LIBRARIES = ("aiohttp", "aiobotocore", "botocore")


def redacted(text: object) -> str:
    """Text without the users, passwords and query strings of its URLs.

    >>> redacted("no file at https://ann:secret@host/a.csv?sig=secret; check the path")
    'no file at https://***@host/a.csv?***; check the path'
    """
    return _QUERY.sub("?***", _USER.sub("***@", str(text)))


def bare_url(url: str) -> str:
    """A URL with nothing in the place of what `redacted` hides.

    >>> bare_url("https://token@host/a.csv?sig=secret")
    'https://host/a.csv'
    """
    return _QUERY.sub("", _USER.sub("", url))


@contextlib.contextmanager
def redacting() -> Iterator[None]:
    """Replace an error that would show a credential, itself or through its causes."""
    try:
        yield
    except Exception as error:
        if not _is_revealing(error):
            raise
        # Other libraries' errors cannot be made from a message alone.
        own = type(error).__module__.startswith(("builtins", "dfuzzy"))
        kind = type(error) if own and not isinstance(error, UnicodeError) else OSError
        clean = kind(redacted(error))
        try:
            raise clean from None
        finally:
            clean.__context__ = None


def _is_revealing(error: BaseException | None) -> bool:
    return error is not None and (
        redacted(error) != str(error)
        or type(error).__module__.startswith(_NETWORK_LIBRARIES)
        or _is_revealing(error.__cause__ or error.__context__)
    )
