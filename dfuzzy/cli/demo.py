"""`dfuzzy demo`: a photograph, from zarr to zarr on a local cluster, with a picture."""

from pathlib import Path
from typing import Any

import click

import dfuzzy
from dfuzzy.cli.messages import reporting
from dfuzzy.cli.summary import print_summary

_GRAIN = 25  # the deviation of the noise that is added, of 255


@click.command()
@click.argument("folder", default="dfuzzy-demo", type=click.Path(path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace the files of an earlier demo.")
def demo(folder: Path, overwrite: bool) -> None:
    """Cluster a noisy photograph with and without neighbours, and draw both results in FOLDER."""
    with reporting():
        import numpy as np
        import xarray as xr
        from sklearn.datasets import load_sample_image

        from dfuzzy.extras import require_extra
        from dfuzzy.io.write.destination import Destination

        require_extra("plot", "matplotlib", "PIL")
        source, plain, spatial = (folder / f"{x}.zarr" for x in ("noisy", "result", "spatial"))
        drawing = folder / "result.png"
        *_, picture = (Destination(path, overwrite) for path in (plain, spatial, drawing))
        noisy = np.random.default_rng(0).normal(load_sample_image("china.jpg"), _GRAIN)
        pixels = xr.DataArray(noisy.clip(0, 255).astype("u1"), dims=("y", "x", "band"), name="rgb")
        photo = pixels.assign_coords(band=["red", "green", "blue"]).to_dataset()
        if not _holds(source, photo):  # it is no result, so it is never replaced
            with Destination(source, overwrite).staged() as url:
                photo.chunk(y=128).to_zarr(url, zarr_format=2)
        with dfuzzy.connect({"kind": "local", "n_workers": 2}):
            for kind, result in ((dfuzzy.FuzzyCMeans, plain), (dfuzzy.SpatialCMeans, spatial)):
                model = kind(6, random_state=0).fit(source)
                model.to_zarr(source, result, overwrite=overwrite)
        print_summary(model, model.cluster_sizes_, (model.n_samples_, 0, 0), fitted=True)
        with picture.local_file() as path:
            _draw(pixels, xr.open_zarr(plain), xr.open_zarr(spatial), path)
        click.echo(f"\nwrote {plain}, {spatial}, and a picture of both: {drawing}")


def _holds(path: Path, photo: Any) -> bool:
    return (path / ".zgroup").exists() and bool(photo.equals(dfuzzy.open_data(path)))


def _draw(pixels: Any, plain: Any, spatial: Any, path: str) -> None:
    from matplotlib.figure import Figure

    from dfuzzy.io.write.signatures import PLOT_METADATA

    figure = Figure(figsize=(13, 3.4), layout="constrained")
    original, *panels = figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []})
    original.set_title("china.jpg (danielbuechele, CC BY 2.0), with noise")
    original.imshow(pixels)
    results = {"FuzzyCMeans": plain, "SpatialCMeans": spatial}
    for panel, (name, result) in zip(panels, results.items(), strict=True):
        panel.set_title(f"{name}, in its centres' colours")
        panel.imshow(result.centers.values[result.label.values] / 255, interpolation="nearest")
    figure.savefig(path, dpi=110, metadata=PLOT_METADATA)
