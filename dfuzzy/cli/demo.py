"""`dfuzzy demo`: a photograph, from zarr to zarr on a local cluster, with a picture."""

from pathlib import Path
from typing import Any

import click

import dfuzzy
from dfuzzy.cli.messages import reporting
from dfuzzy.cli.summary import print_summary


@click.command()
@click.argument("folder", default="dfuzzy-demo", type=click.Path(path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace the files of an earlier demo.")
def demo(folder: Path, overwrite: bool) -> None:
    """Cluster a photograph's colours on a local Dask cluster, and draw the result in FOLDER."""
    with reporting():
        import xarray as xr
        from sklearn.datasets import load_sample_image

        from dfuzzy.extras import require_extra
        from dfuzzy.io.write.destination import Destination

        require_extra("plot", "matplotlib", "PIL")
        paths = [folder / name for name in ("photo.zarr", "result.zarr", "result.png")]
        _, picture = (Destination(path, overwrite) for path in paths[1:])
        pixels = xr.DataArray(load_sample_image("china.jpg"), dims=("y", "x", "band"), name="rgb")
        photo = pixels.assign_coords(band=["red", "green", "blue"]).to_dataset()
        if not _holds(paths[0], photo):  # it is no result, so it is never replaced
            with Destination(paths[0], overwrite).staged() as url:
                photo.chunk(y=128).to_zarr(url, zarr_format=2)
        with dfuzzy.connect({"kind": "local", "n_workers": 2}):
            model = dfuzzy.FuzzyCMeans(6, random_state=0).fit(paths[0])
            model.to_zarr(paths[0], paths[1], overwrite=overwrite)
        print_summary(model, model.cluster_sizes_, (model.n_samples_, 0, 0), fitted=True)
        with picture.local_file() as path:
            _draw(pixels, xr.open_zarr(paths[1]), path)
        click.echo(f"\nwrote {paths[1]}, and a picture of it: {paths[2]}")


def _holds(path: Path, photo: Any) -> bool:
    return (path / ".zgroup").exists() and bool(photo.equals(dfuzzy.open_data(path)))


def _draw(pixels: Any, result: Any, path: str) -> None:
    from matplotlib.figure import Figure

    from dfuzzy.io.write.signatures import PLOT_METADATA

    figure = Figure(figsize=(13, 3.3), layout="constrained")
    original, clusters, strength = figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []})
    original.set_title("china.jpg (danielbuechele, CC BY 2.0)")
    original.imshow(pixels)
    clusters.set_title("Each pixel in its cluster's colour")
    clusters.imshow(result.centers.values[result.label.values] / 255)
    strength.set_title("Largest membership")
    figure.colorbar(strength.imshow(result.membership.max("cluster"), vmax=1), shrink=0.8)
    figure.savefig(path, dpi=110, metadata=PLOT_METADATA)
