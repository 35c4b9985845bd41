"""Inputs of the file readers: the upload, its limits and its options."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from models.core.errors import LimitError
from models.core.hypergraph import TimeUnit

ImportFormat = Literal[
    "json", "hif", "sbml", "cobra", "equations", "table", "lines", "ris", "medline", "wos", "bibtex", "hyperedge_index"
]
OptionOverrides = dict[str, str]  # read options as query or form strings


class Upload(NamedTuple):
    content: bytes
    filename: str | None = None


@dataclass(frozen=True)
class ReadLimits:
    upload_bytes: int = 256 * 2**20  # also after decompression
    hyperedges: int = 5_000_000
    hyperedge_size: int = 100_000
    feature_width: int = 100_000
    json_depth: int = 64

    def check_limit(self, limit_name: str, amount: int, subject: str, path: str | None = None) -> None:
        """Raise `LimitError` if `amount` exceeds the field `limit_name`. `subject` is the start of the message."""
        if amount > getattr(self, limit_name):
            setting = "UPLOAD_MB" if limit_name == "upload_bytes" else limit_name.upper()
            raise LimitError(
                f"{subject}: the limit is {getattr(self, limit_name):,} (HYPERFILL_MAX_{setting}).", path=path
            )


class ReadOptions(BaseModel):
    """Options that resolve ambiguities in a file. Typical files need none of them."""

    format: ImportFormat | None = Field(default=None, description="Detected from the content by default.")
    encoding: str | None = Field(default=None, description="Any Python codec. Detected by default.")
    sheet: str | None = Field(default=None, description="The sheet of a workbook, or a comma-separated list of sheets.")
    delimiter: str | None = Field(default=None, description="The cell delimiter: a character, `tab` or `space`.")
    header: bool | None = Field(
        default=None, description="False for a table without a header. Its columns are then numbered from 1."
    )
    header_row: int | None = Field(default=None, ge=1, description="The number of the header row, starting at 1.")
    node_column: str | None = Field(
        default=None,
        description=(
            "The column that contains a node, or a list of nodes, in each row. "
            "With a comma-separated list of columns, each row is a hyperedge of the nodes in them."
        ),
    )
    hyperedge_column: str | None = Field(default=None, description="The column that identifies each row's hyperedge.")
    equation_column: str | None = Field(default=None, description="The column of reaction equations.")
    time_column: str | None = Field(default=None, description="The column of dates or times, or `none`.")
    time_unit: TimeUnit | None = Field(
        default=None, description="The unit of numeric times. Unix timestamps are detected by their magnitude."
    )
    day_first: bool | None = Field(
        default=None, description="True if 04/03/2021 is 4 March. Used if the dates do not show the order."
    )
    type_column: str | None = Field(default=None, description="The column that contains the type of each row's node.")
    typed: bool | None = Field(
        default=None,
        description="With several node columns: true if each contains its own type of node, such as readers and books.",
    )
    separator: str | None = Field(
        default=None, description="The separator of nodes within one cell: any text, `space` or `none`."
    )
    single_nodes: bool | None = Field(
        default=None, description="True to store a file even if each of its hyperedges has only one node."
    )
    pseudo: str | None = Field(default=None, description="Comma-separated ids of hyperedges to exclude from training.")
    not_pseudo: str | None = Field(
        default=None, description="Ids of reactions to include in training although they are detected as biomass."
    )

    def get_column_names(self) -> list[str]:
        return [name for name in (self.node_column, self.hyperedge_column, self.equation_column) if name]

    def apply_overrides(self, overrides: OptionOverrides) -> ReadOptions:
        return ReadOptions.model_validate(self.model_dump() | overrides)
