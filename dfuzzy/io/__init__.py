"""From any input to blocks of rows, and from per-row results back to the input's shape."""
