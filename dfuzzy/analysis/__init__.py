"""Judging and showing fitted models: validity, selection and the report."""
