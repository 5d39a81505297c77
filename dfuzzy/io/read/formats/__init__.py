"""Readers of files, one module for each format. Each imports its library, so import it late."""
