# Worker processes on this machine. The scheduler and the dashboard listen on loopback only.
kind: local
n_workers: 2
