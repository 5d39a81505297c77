"""What users call on every model: parameters, predictions, saving and results."""
