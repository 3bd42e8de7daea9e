"""Low-priority subprocesses for CPU-bound tasks."""
