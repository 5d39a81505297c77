# Workers as PBS jobs. Run dfuzzy on a login node or in a small job; the scheduler runs there.
kind: pbs
jobs: 4
cores: 8 # of each job
memory: 32GiB # of each job
walltime: "02:00:00"
tls: true # keys for this run alone, in a private folder under shared_directory
shared_directory: "~"
log_directory: dfuzzy-logs
# queue: normal
# account: my-project
# interface: ib0
# resource_spec: select=1:ncpus=8:mem=32GB
