"""Virtual environments for the libraries that the benchmarks compare against."""

import subprocess
import tempfile
from pathlib import Path


def ensure_environment(name, interpreter, *requirements):
    """Return the interpreter of an environment with `requirements`, created on first use."""
    directory = Path(tempfile.gettempdir()) / name
    python = directory / "bin" / "python"
    if not python.exists():
        subprocess.run([interpreter, "-m", "venv", directory], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], check=True)
    return python
