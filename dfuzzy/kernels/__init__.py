"""Compiled steps that work on one tile of rows, and the sweep that chains them over a block."""
