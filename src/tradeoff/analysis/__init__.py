"""Offline analyses: reading trial tables, fitting models, simulating studies and reporting."""
