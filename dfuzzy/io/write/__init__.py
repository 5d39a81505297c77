"""Results in the format that a path names. One process writes a single file, block by block."""
