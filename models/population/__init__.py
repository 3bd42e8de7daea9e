"""Population models and model comparison."""
