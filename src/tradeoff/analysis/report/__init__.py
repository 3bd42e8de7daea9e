"""The self-contained page that presents a result."""
