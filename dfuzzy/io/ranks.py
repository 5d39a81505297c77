"""The layers that hold each row's few best clusters, in place of a share for every cluster."""

import re

CLUSTER, RANK = "cluster", "top_rank"  # the dimensions of layers that have several lines
TOP_LAYERS = ("top_label", "top_membership")
LABEL_LAYERS = ("label", "top_label")  # whole numbers, with -1 for none


def line_dim(layer: str) -> str:
    """The dimension along a layer's lines."""
    return RANK if layer in TOP_LAYERS else CLUSTER


def top_count(memberships: object) -> int:
    """The 3 of "top3", and 0 for any other way to store memberships."""
    found = re.fullmatch("top([1-9][0-9]*)", memberships) if isinstance(memberships, str) else None
    return int(found[1]) if found else 0
