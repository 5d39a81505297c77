"""A folder with a result for each scene."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from dfuzzy.io.request import listing
from dfuzzy.io.scenes import Scenes
from dfuzzy.io.storage.paths import ending, format_of, is_remote, shown


def result_paths(scenes: Scenes, folder: Any, kind: str | None = None) -> dict[str, str]:
    """Each scene's result, as zarr if that is the `kind`, and else in the format that suits it."""
    is_file = not is_remote(folder) and os.path.isfile(folder)
    if is_file or format_of(folder) or ending(folder)[0] == ".zarr":
        raise ValueError(
            f"the files lie on {len(scenes)} grids, so they are scenes ({listing(scenes, 4)}) and "
            f"each gets a result; give a folder in place of {shown(folder)}, or if they are bands "
            "of one scene, put them on one grid with gdalwarp"
        )
    suffix = ".zarr" if kind == "zarr" else scenes.ending
    return {name: f"{os.fspath(folder).rstrip('/')}/{name}{suffix}" for name in scenes}


def total(summaries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The summary of all the scenes, with what each of theirs has."""
    shared = [key for key in summaries[0] if all(key in each for each in summaries)]
    sums = {key: sum(each[key] for each in summaries) for key in shared if key != "carried"}
    return sums | {"carried": []}
