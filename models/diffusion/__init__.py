"""Drift-diffusion models whose drift shifts from the participant's value to a recipient's.

Evidence starts between bounds at +z (yes) and -z (no), with noise 0.1 per root second (Harris,
Clithero and Hutcherson 2018). `parameters` does not load numba; the other modules do.
"""
