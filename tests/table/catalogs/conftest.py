import pytest

from tests.table.catalogs.fakes import Rest, Sql


@pytest.fixture
def lake(need, tmp_path):
    """Alone in its parent folder, where the search for other tables ends."""
    need("fastavro")
    (tmp_path / "site/lake").mkdir(parents=True)
    return tmp_path / "site/lake"


@pytest.fixture
def sql(tmp_path):
    return Sql(tmp_path / "catalog.db")


@pytest.fixture
def make_rest():
    servers = []

    def make():
        servers.append(Rest())
        return servers[-1]

    yield make
    for server in servers:
        server.stop()


@pytest.fixture
def rest(make_rest):
    return make_rest()
