"""Numerical models: utilities, posteriors, and the models that are fitted to choices."""
