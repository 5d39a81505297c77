"""From files to a map on disk, beside the script that one would write with scikit-learn.

python -m benchmarks.images [SIDE] sets the scene's side in pixels.
"""

import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import rasterio
import sklearn.cluster
from affine import Affine

import dfuzzy
from benchmarks.common import Table, best, mixture

PLACE = {"crs": "EPSG:32630", "transform": Affine(30, 0, 6e5, 0, -30, 5e6)}
STORAGE = {"tiled": True, "compress": "deflate", "zlevel": 1, "num_threads": "all_cpus"}


def write_raster(path, bands, overviews=()):
    count, height, width = bands.shape
    shape = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(path, "w", **shape, **PLACE, **STORAGE) as file:
        file.write(bands)
        if overviews:
            file.build_overviews(overviews)


def labels_of(rows, count):
    model = sklearn.cluster.KMeans(count, random_state=0)
    return model.fit_predict(rows.astype(np.float32)).astype(np.uint8)


def scene_by_hand(paths, result):
    bands = []
    for path in paths:
        with rasterio.open(path) as file:
            bands.append(file.read(1))
    labels = labels_of(np.stack(bands, axis=-1).reshape(-1, len(bands)), 7)
    write_raster(result, labels.reshape(1, *bands[0].shape), [2, 4, 8, 16])


def scan_by_hand(path, result):
    image = nibabel.load(path)
    labels = labels_of(np.asarray(image.dataobj).reshape(-1, 1), 3)
    nibabel.Nifti1Image(labels.reshape(image.shape), image.affine).to_filename(result)


def with_dfuzzy(X, result, count):
    dfuzzy.KMeans(count, random_state=0).fit_to_file(X, result, memberships=None, overwrite=True)


def compare(folder, side):
    table = Table("k-means from files to labels, in s", "Input", "dfuzzy", "By hand", "Ratio")

    def add(name, ours, theirs):
        seconds = [best(call, repeats=2) for call in (ours, theirs)]
        table.add(name, *seconds, seconds[1] / seconds[0])

    bands = mixture(side**2, 6, 7, "uint16", spread=0.5).T.reshape(6, 1, side, side)
    paths = [folder / f"B{k}.tif" for k in range(2, 8)]
    for path, band in zip(paths, bands, strict=True):
        write_raster(path, band)
    add(
        f"6 band files of {side:,} x {side:,}",
        lambda: with_dfuzzy(paths, folder / "ours.tif", 7),
        lambda: scene_by_hand(paths, folder / "theirs.tif"),
    )
    edge, scan = round(side ** (2 / 3)), folder / "scan.nii.gz"
    voxels = mixture(edge**3, 1, 3, "uint16", spread=0.2).reshape(edge, edge, edge)
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(scan)
    add(
        f"A gzipped scan of {edge}³",
        lambda: with_dfuzzy(scan, folder / "ours.nii.gz", 3),
        lambda: scan_by_hand(scan, folder / "theirs.nii.gz"),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        compare(Path(name), int(sys.argv[1]) if len(sys.argv) > 1 else 4000)
