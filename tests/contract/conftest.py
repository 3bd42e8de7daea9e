"""Contract tests pin what the first release (commit 56a65e9) promised.

They use only HTTP, the command line, documented imports and the database file, so a refactoring
must pass them unchanged. This file alone may import other test modules or internal names.
"""

import pytest

from tests.contract.database import serve_release_database
from tests.manual_inputs import build_social_example_variables


@pytest.fixture(scope="session")
def release_server(tmp_path_factory):
    with serve_release_database(tmp_path_factory.mktemp("contract")) as running:
        yield running


@pytest.fixture
def social_example_variables():
    """The release names `Choices` and the utility without an import path."""
    return build_social_example_variables()
