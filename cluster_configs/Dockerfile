# The image of a Kubernetes cluster's scheduler and workers. From the repository's root:
#   docker build --file cluster_configs/Dockerfile --tag REGISTRY/dfuzzy:VERSION .
# Python's minor version must be the client's.
ARG PYTHON=3.11
FROM python:${PYTHON}-slim

# rasterio's wheel links to libexpat, which the slim image lacks.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -r /var/lib/apt/lists/*

COPY pyproject.toml README.md /source/
COPY dfuzzy /source/dfuzzy
RUN pip install --no-cache-dir "/source[remote,parquet,netcdf,raster]" \
    && rm -r /source \
    && python -c "import dfuzzy, netCDF4, pyarrow, rasterio, s3fs"

# Each pod compiles the kernels for its own processor.
ENV NUMBA_CACHE_DIR=/tmp/numba
RUN useradd --create-home --uid 1000 dfuzzy
USER 1000
WORKDIR /home/dfuzzy
