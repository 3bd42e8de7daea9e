"""Limits `os.nice` to one step in the Python processes that tests start.

A server's fit and export processes add 10 or more to their niceness, and would starve while other
test workers occupy every core. tests/conftest.py puts this directory on PYTHONPATH, so that those
processes still run below their server, and no test has to lower its own priority.
"""

import os

if hasattr(os, "nice"):
    _system_nice = os.nice
    os.nice = lambda increment: _system_nice(min(increment, 1))
