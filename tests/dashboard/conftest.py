import pytest

from tests.support.dashboard import MemberClient, open_signed_in_page


@pytest.fixture(scope="session")
def members(server):
    return {role: MemberClient(server, role) for role in ("viewer", "experimenter", "owner")}


@pytest.fixture
def experimenter(members):
    return members["experimenter"]


@pytest.fixture
def owner_page(browser, server, members):
    with open_signed_in_page(browser, server, members["owner"]) as page:
        yield page
