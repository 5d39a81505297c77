"""Progress, warnings and errors as single lines on standard error."""

import contextlib
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import click

from dfuzzy.io.storage.redaction import redacted, redacting

# The library names its parameters; here the user typed options.
_AS_OPTIONS = {
    "overwrite=True": "--overwrite",
    "or to ()": 'or to ""',
    "feature_dims=()": '--feature-dims ""',
    "feature_dims": "--feature-dims",
    "spatial_dims": "--spatial-dims",
    "n_clusters=": "--clusters ",
    "n_clusters": "--clusters",
    "max_iter=": "--max-iter ",
    "max_iter": "--max-iter",
    "sample_weight": "--weights",
    'missing="partial"': "--missing partial",
    "with features": "with --features",
    'm="auto"': "--m auto",
    'noise="auto"': "--noise auto",
    "set nodata=": "set --nodata ",
    'scale="standard"': "--scale standard",
    'covariance="diag"': "--covariance diag",
    "use m=": "use --m ",
    "header=True": "--header",
    "header=False": "--no-header",
    'decimal="': '--decimal "',
    'thousands="': '--thousands "',
    'encoding="': '--encoding "',
    "na_values": "--na-values",
    "storage_options": "--storage-option",
}
_PATTERN = re.compile(rf"(?<![\w'/])({'|'.join(map(re.escape, _AS_OPTIONS))})")
_USER_ERRORS = (ValueError, OSError, MemoryError, RuntimeError, ImportError)


def one_line(message: object) -> str:
    """A library message, in the command line's words."""
    return _PATTERN.sub(lambda found: _AS_OPTIONS[found[0]], " ".join(redacted(message).split()))


class _Progress(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        click.echo(redacted(record.getMessage()), err=True)


@contextlib.contextmanager
def reporting(quiet: bool = False) -> Iterator[None]:
    """Show the library's progress and warnings, and turn its refusals into one-line errors."""

    def show(message: Any, *details: Any, **more: Any) -> None:
        click.echo(f"Warning: {one_line(message)}", err=True)

    from dfuzzy.runtime.progress import log_shown_on

    logger, handler = logging.getLogger("dfuzzy"), _Progress()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings(), redacting(), log_shown_on(sys.stderr):
            warnings.showwarning = show
            yield
    except (click.exceptions.Exit, click.Abort, BrokenPipeError):
        raise
    except _USER_ERRORS as error:
        raise click.ClickException(one_line(error) or type(error).__name__) from error
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
