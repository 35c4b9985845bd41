import pytest
import sqlalchemy as sa

from app.settings import Settings
from app.startup import open_database
from app.storage import chunks, hypergraphs
from app.storage.new_hypergraph import NewHypergraph
from app.storage.tables import hypergraph_chunks

COLUMNS = {"directed": False, "node_count": 0, "hyperedge_count": 0, "report": {}, "statistics": {}}


@pytest.fixture
def connection(new_database):
    database = open_database(Settings(database_url=new_database()))
    with database.begin_transaction() as connection:
        yield connection
    database.engine.dispose()


@pytest.mark.storage
def test_chunked_blob_round_trips(connection, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 7)
    for values in ((bytes(range(100)), bytes(range(14))), (b"x", None)):
        hypergraph_id = hypergraphs.insert_hypergraph(connection, NewHypergraph(COLUMNS, *values))
        assert hypergraphs.read_content_and_source(connection, hypergraph_id) == values
        assert connection.scalar(sa.select(sa.func.max(sa.func.length(hypergraph_chunks.c.piece)))) <= 7
        hypergraphs.delete_hypergraph_row(connection, hypergraph_id)
    assert connection.scalar(sa.select(sa.func.count()).select_from(hypergraph_chunks)) == 0
