"""JavaScript packages that only tests use, installed by npm outside the repository."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

VERSIONS = {"jspsych": "8.3.0", "axe-core": "4.14.2"}


@cache
def install_package(name):
    """Return the directory of a pinned package, which is installed once and then cached."""
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    directory = cache_home / "tradeoff-tests" / f"{name}-{VERSIONS[name]}"
    if not directory.exists():
        if not (npm := shutil.which("npm")):
            pytest.skip(f"npm is not on PATH, and this test needs {name}")
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as prefix:
            options = ["--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund"]
            subprocess.run([npm, "install", *options, f"{name}@{VERSIONS[name]}"], check=True)
            # A concurrent test process may have created `directory` already.
            with suppress(OSError):
                (Path(prefix) / "node_modules" / name).rename(directory)
    return directory


def list_accessibility_violations(page, impacts=("serious", "critical")):
    """Return axe-core's violations on the page, under any content security policy."""
    if not page.evaluate("'axe' in window"):
        page.evaluate((install_package("axe-core") / "axe.min.js").read_text(encoding="utf-8"))
    violations = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")[
        "violations"
    ]
    return [
        f"{violation['id']}: {violation['help']}: {[node['html'] for node in violation['nodes']]}"
        for violation in violations
        if violation["impact"] in impacts
    ]
