# A Dask scheduler that runs already. Without TLS, `--run-on tcp://host:8786` is enough.
kind: scheduler
address: tls://scheduler.example.org:8786
tls:
  ca_file: ~/.dask-tls/ca.pem
  cert: ~/.dask-tls/client.pem
  key: ~/.dask-tls/client.key
