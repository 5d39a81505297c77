"""Rows with named columns, of numbers or text, from pandas, Dask or a file."""
