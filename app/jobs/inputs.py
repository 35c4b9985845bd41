"""The additional hypergraphs that a training job reads. The model's row has their ids, and they are loaded lazily."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from app import catalogue
from app.errors import NotFoundError
from app.storage import hypergraphs, models
from app.storage.database import QueryRunner
from models.core.errors import UntrainableError
from models.core.hypergraph import Hypergraph
from models.learning.holdout import UserTestSet
from models.model import read_training_inputs
from models.pools.catalogue import Catalogue
from models.pools.references import Reference


class TrainingInputIds(NamedTuple):
    """Columns of a model's row. `pool` and each of `references` may be the catalogue's name instead of an id."""

    pool: str | None = None
    references: Sequence[str] = ()
    test: str | None = None
    test_fakes: str | None = None
    pool_from: str | None = None

    @classmethod
    def from_row(cls, row: Mapping[Any, Any]) -> Self:
        return cls(*(row[name] for name in cls._fields))

    def load_pool(self, query: QueryRunner, hypergraph: Hypergraph) -> Hypergraph | Catalogue | None:
        """Load the pool. If it was deleted, or `pool_from` was imported from a file, use that model's copy."""
        if self.pool == catalogue.CATALOGUE_NAME:
            return catalogue.CATALOGUE
        has_source = bool(query(hypergraphs.find_existing_ids, [self.pool]) if self.pool else self.references)
        if self.pool_from and not has_source and query(models.has_model_content, self.pool_from):
            return read_training_inputs(query(models.read_model_content, self.pool_from), hypergraph)[1]
        return None if self.pool is None else _load_input(query, "pool", self.pool)

    def load_test(self, query: QueryRunner) -> UserTestSet:
        return UserTestSet(
            *(
                None if hypergraph_id is None else _load_input(query, "test set", hypergraph_id)
                for hypergraph_id in (self.test, self.test_fakes)
            )
        )

    def load_references(self, query: QueryRunner) -> Iterable[Reference]:
        if list(self.references) == [catalogue.CATALOGUE_NAME]:
            return catalogue.CATALOGUE
        return _LazyReferences(query, self.references)


def load_hypergraph(query: QueryRunner, hypergraph_id: str) -> Hypergraph:
    return Hypergraph.from_bytes(query(hypergraphs.read_hypergraph_content, hypergraph_id))


@dataclass(frozen=True)
class _LazyReferences:
    """A re-iterable sequence of references that keeps only one in memory at a time."""

    query: QueryRunner
    identifiers: Sequence[str]

    def __iter__(self) -> Iterator[Reference]:
        names = self.query(hypergraphs.get_hypergraph_names, self.identifiers)
        for hypergraph_id in self.identifiers:
            if hypergraph_id == catalogue.CATALOGUE_NAME:
                yield from catalogue.load_references()
            else:
                yield Reference(
                    names.get(hypergraph_id) or hypergraph_id, _load_input(self.query, "reference", hypergraph_id)
                )


def _load_input(query: QueryRunner, role: str, hypergraph_id: str) -> Hypergraph:
    try:
        return load_hypergraph(query, hypergraph_id)
    except NotFoundError:
        raise UntrainableError(
            f"The {role} {hypergraph_id} was deleted before training could read it.", code="input_deleted"
        ) from None
