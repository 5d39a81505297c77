"""The stages of a fit and the solver. They know no particular model."""
