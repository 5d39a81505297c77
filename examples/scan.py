"""Tissues in a brain scan whose background is zero: python scan.py [t1.nii.gz]

With no path, a phantom of three nested shells stands in for the scan.
"""

import sys

import nibabel
import numpy as np

import dfuzzy

if len(sys.argv) > 1:
    path = sys.argv[1]
else:
    path, radius = "phantom.nii.gz", np.linalg.norm(np.indices((64, 64, 64)) - 31.5, axis=0)
    tissue = np.select([radius < 18, radius < 26, radius < 30], [210.0, 160.0, 90.0])
    noise = np.random.default_rng(0).normal(0, 10, tissue.shape) * (tissue > 0)
    nibabel.Nifti1Image(np.float32(tissue + noise), np.diag([2, 2, 2, 1])).to_filename(path)

scan = dfuzzy.open_data(path)
model = dfuzzy.FuzzyCMeans(3, m=2, nodata=0, random_state=0).fit(scan)
print(f"{model.n_samples_:,} voxels, with centres at {model.cluster_centers_.ravel().round(1)}")

model.to_file(scan, "tissues.nii.gz", overwrite=True)
dfuzzy.plot.report("tissues.nii.gz", "tissues.html", overwrite=True)
print("wrote tissues.nii.gz, with the labels and a volume for each tissue, and tissues.html")
