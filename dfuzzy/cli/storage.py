"""`--storage-option`: settings of remote file systems."""

import json
from collections.abc import Sequence
from typing import Any

import click

storage_option = click.option(
    "--storage-option",
    "storage",
    multiple=True,
    metavar="KEY=VALUE",
    help="For remote paths, such as anon=true (repeatable); s3:anon=true is for s3:// only.",
)


def storage_options(settings: Sequence[str], *paths: str | None) -> list[dict[str, Any] | None]:
    """The options of each path. A local path has none."""
    from dfuzzy.io.storage.paths import is_remote

    protocols = [path.partition("://")[0] if path and is_remote(path) else None for path in paths]
    found: dict[str | None, dict[str, Any]] = {protocol: {} for protocol in protocols if protocol}
    for setting in settings:
        name, is_set, text = setting.partition("=")
        protocol, _, key = name.rpartition(":")
        if not (key and is_set):
            raise ValueError("write each --storage-option as KEY=VALUE")
        if not protocol and len(found) > 1:  # one service must not get another's keys
            raise ValueError(f"say which paths {key} is for, as in {next(iter(found))}:{key}=VALUE")
        if (protocol := protocol or next(iter(found), None) or "") not in found:
            raise ValueError(f"--storage-option {name} fits none of the paths; leave it out")
        found[protocol][key] = _value(text)
    return [found.get(protocol) or None for protocol in protocols]


def _value(text: str) -> Any:
    """JSON where it is JSON, as true, 22 and {"a": 1} are; else text."""
    try:
        return json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return text
