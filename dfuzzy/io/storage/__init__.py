"""Where data lies: paths and URLs, zarr stores, and putting results safely in place."""
