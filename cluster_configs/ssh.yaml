# Hosts that `ssh HOST` reaches with a key, and whose keys are in known_hosts.
kind: ssh
hosts: [node1.example.org, node2.example.org] # the first also runs the scheduler
n_workers: 1 # on each host; they share its cores and its memory
tls: true # keys for this run alone, sent through SSH
# python: /opt/dfuzzy/bin/python # if it is not at the same path as here
