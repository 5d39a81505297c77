"""A map from a file for each band: python band_files.py ["scene/*_B[2-7].TIF"]

With no pattern, a photograph that scikit-learn ships is written as three band files.
"""

import sys

import rasterio
from affine import Affine
from sklearn.datasets import load_sample_image

import dfuzzy

if len(sys.argv) > 1:
    pattern = sys.argv[1]
else:
    pattern, pixels = "photo_B*.tif", load_sample_image("china.jpg")
    place = {"crs": "EPSG:32650", "transform": Affine(30, 0, 440000, 0, -30, 4430000)}
    for name, band in zip(("B4", "B3", "B2"), pixels.transpose(2, 0, 1), strict=True):
        profile = {"height": len(band), "width": len(band.T), "count": 1, "dtype": band.dtype}
        with rasterio.open(f"photo_{name}.tif", "w", **profile, **place) as file:
            file.write(band, 1)

scene = dfuzzy.open_data(pattern)
model = dfuzzy.FuzzyCMeans(6, scale="standard", random_state=0).fit(scene)
print(f"{model.n_samples_:,} pixels of {', '.join(model.feature_names_in_)}")

model.to_file(scene, "land-cover.tif", memberships=None, overwrite=True)
dfuzzy.plot.report("land-cover.tif", "land-cover.html", overwrite=True)
print("wrote land-cover.tif, which a GIS opens in colour, and land-cover.html")
