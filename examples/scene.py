"""Land cover in a multispectral scene: python scene.py [scene.tif or scene.zarr]

With no path, a photograph that scikit-learn ships stands in for the scene.
"""

import sys

import xarray as xr
from sklearn.datasets import load_sample_image

import dfuzzy

if len(sys.argv) > 1:
    scene = dfuzzy.open_data(sys.argv[1])
else:
    pixels = load_sample_image("flower.jpg")
    scene = xr.DataArray(pixels, {"band": ["red", "green", "blue"]}, ("y", "x", "band"))

model = dfuzzy.FuzzyCMeans(7, m=1.5, feature_dims="band", scale="standard", random_state=0)
model.fit(scene)
print(f"{model.n_samples_:,} pixels in {model.n_passes_} passes; {model.n_skipped_:,} are nodata")

model.to_zarr(scene, "scene-result.zarr", uncertainty=True, overwrite=True)
dfuzzy.plot.report("scene-result.zarr", "scene-report.html", overwrite=True)
print("wrote scene-result.zarr and scene-report.html")
