"""Posteriors, optimization and importance sampling."""
