"""Climate regions, with each cell weighted by its area: python climate.py [fields.nc]

Every dimension but latitude and longitude makes features, so a cell is described by all its
variables, months and levels.
"""

import sys

import numpy as np
import xarray as xr

import dfuzzy

if len(sys.argv) > 1:
    fields = dfuzzy.open_data(sys.argv[1])
else:
    grid = {"month": range(1, 13), "latitude": range(-89, 90, 2), "longitude": range(0, 360, 2)}
    fields = xr.Dataset(coords=grid)
    north, east = np.deg2rad(fields.latitude), np.deg2rad(fields.longitude)
    season = np.cos(2 * np.pi * (fields.month - 7) / 12) * np.sin(north)
    fields["temperature"] = 250 + 50 * np.cos(north) + 12 * season * (1 + np.sin(2 * east) / 2)
    fields["rain"] = 0.002 * (1 + np.cos(6 * north)) * (1.5 + season * np.cos(east))

profile = [dim for dim in fields.dims if dim not in ("latitude", "longitude")]
area = np.cos(np.deg2rad(fields.latitude))
model = dfuzzy.FuzzyCMeans(6, feature_dims=profile, scale="standard", random_state=0)
model.fit(fields, sample_weight=area)

shares = model.predict_proba(fields).weighted(area).mean(["latitude", "longitude"])
print(f"{model.n_features_in_} features, m = {model.m_:.3g}")
print("each region's share of the globe:", shares.values.round(3))
