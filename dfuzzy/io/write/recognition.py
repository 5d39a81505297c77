"""Telling what dfuzzy wrote, and so may replace, from everything else."""

import csv
import json
import zlib
from typing import Any

from dfuzzy.io.frames import CLUSTER
from dfuzzy.io.storage.paths import File, Options, ending, format_of
from dfuzzy.io.storage.remote_stage import ROOT
from dfuzzy.io.storage.store import MEANINGS
from dfuzzy.io.write import outputs
from dfuzzy.io.write.signatures import MARK, is_our_table

_MODEL = "dfuzzy_model"
_VARIABLES = {*MEANINGS, "centers", CLUSTER, "feature"}
_HEADER_BYTES = 2**22
_END_BYTES = 2**16  # of a picture or a page, whose mark is near one end
_PICTURES_AND_PAGES = (".png", ".svg", ".pdf", ".html", ".htm")


def is_ours(path: Any, storage_options: Options) -> bool:
    """Whether a path holds an output of dfuzzy and nothing more. What cannot be read does not."""
    file = File.at(path, storage_options)
    try:
        if file.fs.isdir(file.path):
            if format_of(path) != "parquet":
                return _is_our_store(file)
            from dfuzzy.io.write.parquet_parts import holds_only_parts

            if not holds_only_parts(file):
                return False
        suffix, kind = ending(path)[0], format_of(path)
        if suffix in _PICTURES_AND_PAGES:
            spans = (0, _END_BYTES), (max(file.size - _END_BYTES, 0), file.size)
            ends = (file.fs.cat_file(file.path, start=a, end=b) for a, b in spans)
            return any(MARK.encode() in end for end in ends)
        if kind == "text":
            with file.open() as stream:
                start = stream.read(_HEADER_BYTES).decode(errors="replace")
            return is_our_table(start, "," if suffix == ".csv" else "\t")
        if _MODEL not in outputs.read_attributes(path, storage_options):
            return False
        if kind == "netcdf":  # attributes follow a result into a user's own Dataset
            with outputs.open_layers(path, storage_options) as layers:
                return set(layers.data_vars) <= _VARIABLES
        return True
    except (OSError, ValueError, KeyError, EOFError, csv.Error, zlib.error):
        return False


def _is_our_store(file: File) -> bool:
    """Whether a folder holds a model, and beside it only a result's variables and coordinates."""
    root = json.loads(file.fs.cat_file(f"{file.path}/{ROOT}"))
    if _MODEL not in root["attributes"] or not root["consolidated_metadata"]:
        return False
    ours = _VARIABLES | {ROOT}
    for node in (root, *root["consolidated_metadata"]["metadata"].values()):
        ours.update(node.get("dimension_names") or ())
        ours.update(node.get("attributes", {}).get("coordinates", "").split())
    names = (path.rstrip("/").rpartition("/")[2] for path in file.fs.ls(file.path, detail=False))
    return all(name in ours or name.startswith(".") for name in names)
