"""The clusters' colours, which plots and colour tables share."""

import colorsys

import numpy as np

# matplotlib's tab20, the dark ones first.
_FEW = (
    "1f77b4 ff7f0e 2ca02c d62728 9467bd 8c564b e377c2 7f7f7f bcbd22 17becf "
    "aec7e8 ffbb78 98df8a ff9896 c5b0d5 c49c94 f7b6d2 c7c7c7 dbdb8d 9edae5"
)


def palette(n_clusters: int) -> np.ndarray:
    """The bytes of red, green and blue for each cluster, as (clusters, 3)."""
    few = np.frombuffer(bytes.fromhex(_FEW), np.uint8).reshape(-1, 3)
    if n_clusters <= len(few):
        return few[:n_clusters]
    # Steps of the golden ratio keep neighbouring numbers, which are often neighbours, apart.
    shades = [
        colorsys.hsv_to_rgb(k * 0.618034 % 1, 0.8 - k % 3 * 0.2, 0.95 - k % 2 * 0.25)
        for k in range(n_clusters)
    ]
    return np.rint(np.multiply(shades, 255)).astype(np.uint8)
