"""dfuzzy timed beside its peers. Start with `make benchmark`."""
