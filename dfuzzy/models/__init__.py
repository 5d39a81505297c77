"""The estimators: one module for each algorithm, on shared base classes."""
