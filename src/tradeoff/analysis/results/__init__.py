"""Analysis results and their output files."""
