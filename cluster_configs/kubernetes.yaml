# A cluster of the Dask operator, in kubectl's current context. Build the image from Dockerfile.
kind: kubernetes
image: registry.example.org/dfuzzy:0.1.0
n_workers: 4
threads_per_worker: 4
memory_limit: 16GiB # of each worker
# namespace: analysis
# secret: s3-credentials # its entries become the pods' environment variables
# volume_claim: scenes # mounted at /data
