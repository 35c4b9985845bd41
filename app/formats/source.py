"""The original form of an upload, kept so that exports can reproduce it. Child hypergraphs inherit it."""

import gzip
import sys
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self

import numpy as np

from app.formats.options import ReadLimits
from models.core.arrays import pack_arrays, unpack_arrays

DocumentFormat = Literal["sbml", "hif", "cobra", "yaml"]
# A stored document was checked against the limits at upload.
UNLIMITED = ReadLimits(*[sys.maxsize] * len(fields(ReadLimits)))


@dataclass
class UploadSource:
    document_format: DocumentFormat | None = None
    gzipped: bytes = b""  # the uploaded document, which contains the hypergraph's first nodes and hyperedges
    reversed_rows: set[int] = field(default_factory=set)  # reactions that were written from right to left
    scores: dict[int, float] = field(default_factory=dict)  # scores of accepted suggestions, by hyperedge row
    has_dates: bool = False  # times were given as dates
    options: dict[str, Any] = field(default_factory=dict)  # the read options of a table or list
    discarded_format: DocumentFormat | None = None  # the format of an uploaded document that was not kept

    def store_document(self, document_format: DocumentFormat, document: bytes, gzipped: bytes | None = None) -> None:
        self.document_format, self.gzipped = (
            document_format,
            gzipped or gzip.compress(document, compresslevel=1, mtime=0),
        )

    def replace_document(self, document: bytes | None) -> None:
        """Store an edited `document` in the same format, or discard the stored one if `document` is None."""
        if document and self.document_format:
            self.store_document(self.document_format, document)
        else:
            self.discard_document()

    def discard_document(self) -> None:
        self.discarded_format = self.document_format or self.discarded_format
        self.document_format, self.gzipped = None, b""

    def get_document(self) -> bytes:
        return gzip.decompress(self.gzipped)

    def to_bytes(self) -> bytes | None:
        if self == UploadSource():
            return None
        metadata = {
            "kind": self.document_format,
            "reversed": sorted(self.reversed_rows),
            "scores": self.scores,
            "dated": self.has_dates,
            "options": self.options,
            "discarded": self.discarded_format,
        }
        return pack_arrays({"gzipped": np.frombuffer(self.gzipped, np.uint8)}, metadata)

    @classmethod
    def from_bytes(cls, blob: bytes | None) -> Self:
        if blob is None:
            return cls()
        arrays, metadata = unpack_arrays(blob)
        scores = {int(row): score for row, score in metadata["scores"].items()}
        return cls(
            metadata["kind"],
            arrays["gzipped"].tobytes(),
            set(metadata.get("reversed", ())),
            scores,
            metadata["dated"],
            metadata.get("options", {}),
            metadata.get("discarded"),
        )
