"""Results as single files. One process writes them, a block of rows at a time."""
