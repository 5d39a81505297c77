"""From each kind of input to a `Table`."""
