"""Parallel execution of fits and simulations."""
