"""What the folders around Parquet files say: which files count, and their partition keys."""

import contextlib
import posixpath
import re
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from dfuzzy.io.storage.paths import File, natural_order

_NULL = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
# In these, a log says which files and rows are still part of the table.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata": "Iceberg"}


def data_files(files: Sequence[File]) -> list[str]:
    """The paths of a folder's or a glob's files, less writers' markers and unfinished work."""
    lead, found = files[0], [file.path for file in files]
    if len(found) > 1:
        root = posixpath.commonpath(found)
    elif lead.fs.isfile(root := lead.path):
        _refuse_logged(lead, found)
        return found
    else:
        found = lead.fs.find(root)
    _refuse_logged(lead, found)

    def is_hidden(path: str) -> bool:
        parts = PurePosixPath(path).relative_to(root).parts
        return any(part[0] in "._" and "=" not in part for part in parts)

    return sorted((path for path in found if not is_hidden(path)), key=natural_order)


def partition_keys(paths: Sequence[str]) -> Any:
    """A table with a row for each path, and a column for each `key=value` folder in them."""
    named = [
        {unquote(key): unquote(text) for key, text in re.findall("([^/=]+)=([^/]*)/", path)}
        for path in paths
    ]
    columns = {}
    for key in dict.fromkeys(key for keys in named for key in keys):
        texts = [None if keys.get(key) == _NULL else keys.get(key) for keys in named]
        is_whole = all(text is None or _WHOLE.fullmatch(text) for text in texts)  # 01234 is not
        columns[key] = pa.array(texts, pa.string()).cast(pa.int64() if is_whole else pa.string())
    return pa.table(columns)


def _refuse_logged(lead: File, paths: Sequence[str]) -> None:
    if "http" in lead.fs.protocol:  # a web server has no folders to ask about
        return
    folders = {str(x) for path in paths for x in PurePosixPath(path).parents if x.name}
    for folder in sorted(x for x in folders if "=" not in posixpath.basename(x)):
        for log, kind in _LOGS.items():
            is_possible = kind != "Iceberg" or f"{folder}/data" in folders
            if is_possible and _has_log(lead.fs, f"{folder}/{log}", kind):
                raise ValueError(
                    f"{folder} is a table of {kind}, whose files also hold deleted and outdated "
                    f"rows; read it with a library for {kind} and pass the DataFrame, or export "
                    "it as plain Parquet"
                )


def _has_log(fs: Any, path: str, kind: str) -> bool:
    with contextlib.suppress(OSError):  # a user may have no right to the folders above
        if fs.isdir(path):
            return kind != "Iceberg" or any(
                ".metadata.json" in x for x in fs.ls(path, detail=False)
            )
    return False
