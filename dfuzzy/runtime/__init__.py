"""Passes over blocks, wherever they are: jobs, memory, checkpoints and clusters."""
