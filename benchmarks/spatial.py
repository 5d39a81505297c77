"""The spatial model: a noisy brain beside DIPY, a Landsat scene, thin lines, and a streamed store.

The first two need the folder that DFUZZY_TEST_DATA names. DIPY gets a quarter of a slab, unless
the argument is "whole"; "tiny" only checks that the suite runs.
"""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

import dfuzzy
from benchmarks import stores
from benchmarks.common import Table, best, once
from dfuzzy import FuzzyCMeans, SpatialCMeans

NOISES = (0, 0.03, 0.09, 0.15)
WHITE_MATTER = 213  # its intensity, of which the noise is a share


def rician(clean, share):
    rng = np.random.default_rng(0)
    real, imaginary = share * WHITE_MATTER * rng.standard_normal((2, *clean.shape), np.float32)
    return np.hypot(clean + real, imaginary) * (clean > 0)


def tissues(kind, scan, **parameters):
    return kind(3, feature_dims=(), random_state=0, **parameters).fit(scan, mask=scan > 0)


def agreement(labels, truth):
    return f"{np.mean(labels[truth >= 0] == truth[truth >= 0]):.1%}"


def brain(clean):
    table = Table(
        "Voxels of the MNI152 template labelled as FCM labels the clean one",
        *("Rician noise", "FCM", "Median", "alpha", "Seconds", "Mean", "alpha", "Seconds"),
    )
    truth = tissues(FuzzyCMeans, clean).labels_
    for share in NOISES:
        scan = rician(clean, share)
        cells = [agreement(tissues(FuzzyCMeans, scan).labels_, truth)]
        for way in ("median", "mean"):
            seconds, model = once(lambda x=scan, way=way: tissues(SpatialCMeans, x, neighbors=way))
            cells += [agreement(model.labels_, truth), model.alpha_, seconds]
        table.add(f"{share:.0%}", *cells)


def beside_dipy(clean, betas):
    from dipy.segment.tissue import TissueClassifierHMRF

    table = Table(
        f"The same on {clean.shape} voxels, beside DIPY's TissueClassifierHMRF at its best beta",
        *("Rician noise", "dfuzzy", "Seconds", "DIPY", "beta", "Seconds", "Ratio"),
    )
    truth, peer = tissues(FuzzyCMeans, clean).labels_, TissueClassifierHMRF(verbose=False)
    for share in NOISES[1:]:  # without noise, DIPY puts no voxel in its right class
        scan, trials = rician(clean, share), []
        ours = best(lambda scan=scan: tissues(SpatialCMeans, scan), repeats=2)
        for beta in betas:
            seconds, (_, labels, _) = once(
                lambda x=scan, b=beta: peer.classify(x.astype("d"), 3, b)
            )
            trials.append((np.mean((labels - 1 == truth)[truth >= 0]), beta, seconds))
        score, beta, theirs = max(trials)
        own = agreement(tissues(SpatialCMeans, scan).labels_, truth), ours
        table.add(f"{share:.0%}", *own, f"{score:.1%}", beta, theirs, theirs / ours)


def single_pixels(labels):
    patches = (ndimage.label(labels == k, np.ones((3, 3)))[0] for k in range(labels.max() + 1))
    return sum(int(np.sum(np.bincount(x.ravel())[1:] == 1)) for x in patches)


def scene(path):
    table = Table("The Arcachon scene in 7 clusters", "Model", "Single pixels", "alpha", "Passes")
    for kind in (FuzzyCMeans, SpatialCMeans):
        model = kind(7, m=1.5, scale="standard", random_state=0).fit(path)
        alpha = getattr(model, "alpha_", None)
        table.add(kind.__name__, single_pixels(np.asarray(model.labels_)), alpha, model.n_passes_)


def lines():
    table = Table(
        "Four fields in six bands, crossed by lines 1 and 2 pixels wide: the labels that are right",
        *("Noise / gap", "alpha", "FCM", "Spatial", "On 1-pixel lines", "On 2-pixel lines"),
    )
    y, x = np.indices((256, 256))
    thin, thick = x % 64 == 20, np.isin(y % 64, (40, 41))
    truth = (y // 128 * 2 + x // 128 + (thin | thick)) % 4
    centers, rng = np.eye(4, 6) / 2**0.5, np.random.default_rng(0)
    for noise in (0, 0.05, 0.1, 0.2, 0.3, 0.5):
        image = centers[truth] + noise * rng.standard_normal((*truth.shape, 6))
        plain, model = (kind(4, random_state=0).fit(image) for kind in (FuzzyCMeans, SpatialCMeans))
        right = [
            (fit.cluster_centers_.argmax(axis=1)[fit.labels_] == truth) for fit in (plain, model)
        ]
        shares = right[0], right[1], right[1][thin & ~thick], right[1][thick & ~thin]
        table.add(float(noise), model.alpha_, *(f"{share.mean():.1%}" for share in shares))


def store(side):
    table = Table(
        f"6 x {side:,} x {side:,} uint16, fitted and written to zarr under {stores.LIMIT}",
        *("On", "Model", "Passes", "Seconds", "Beside FCM"),
    )
    with tempfile.TemporaryDirectory() as folder:
        bands, out = stores.images()["china"], f"{folder}/out.zarr"
        small, large = (stores.write_scene(f"{folder}/{n}.zarr", bands, n) for n in (1024, side))
        for where in ("threads", "workers"):
            with stores.machine(where):
                times = []
                for kind in (FuzzyCMeans, SpatialCMeans):
                    model = stores.model(kind=kind)
                    for source in (small, large):  # the first loads the kernels
                        seconds, _ = stores.timed(partial(model.fit_to_file, source), out)
                    times.append(seconds)
                    table.add(where, kind.__name__, model.n_passes_, seconds, seconds / times[0])


def main(size=None):
    if data := os.environ.get("DFUZZY_TEST_DATA"):
        template = dfuzzy.open_data(Path(data, "mni152_t1.nii.gz")).values[..., 0]
        clean = np.ascontiguousarray(
            template[ndimage.find_objects(np.sign(template))[0]], np.float32
        )
        slab = clean if size == "whole" else clean[:73, :90, 74 : 77 if size == "tiny" else 86]
        tissues(SpatialCMeans, clean[:, :, 80:83], neighbors="mean")  # which loads the kernels
        tissues(SpatialCMeans, clean[:, :, 80:83])
        brain(slab if size == "tiny" else clean)
        beside_dipy(slab.copy(), [0.3] if size == "tiny" else [0.02, 0.1, 0.3, 0.45, 0.6, 1.0])
        scene(Path(data, "arcachon_landsat8.tif"))
    lines()
    store(2048 if size == "tiny" else 8192)


if __name__ == "__main__":
    main(*sys.argv[1:])
