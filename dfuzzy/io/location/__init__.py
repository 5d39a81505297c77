"""Where a grid lies on the ground, in the terms of CF and of GDAL."""
