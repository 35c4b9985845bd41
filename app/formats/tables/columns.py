"""Dictionary-encoded text columns, and a fast parser that builds them from regular CSV."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.core.arrays import Bools, Ints
from models.core.kernels import kernel

Bytes = NDArray[np.uint8]
_CHUNK_SIZE = 10_000  # offsets converted to Python ints per batch
_QUOTE, _CARRIAGE_RETURN, _NEWLINE, _SPACE, _HASH = b'"\r\n #'


class EncodedColumn(NamedTuple):
    """A column stored as indices into `values`, so that text is processed once per distinct cell."""

    values: list[str]  # the first is empty; others may be equal after stripping whitespace
    codes: Ints

    def decode_cells(self, stop: int | None = None) -> list[str]:
        return list(map(self.values.__getitem__, self.codes[:stop].tolist()))

    def get_nonempty_mask(self) -> Bools:
        return np.fromiter(map(bool, self.values), bool)[self.codes]

    def compute_distinct_fraction(self) -> float:
        """Return the ratio of distinct to non-empty cells, which is 1 if no cell repeats."""
        counts = np.bincount(self.codes[self.get_nonempty_mask()])
        return float(np.count_nonzero(counts) / counts.sum()) if len(counts) else 1.0


def parse_regular_csv(content: bytes, delimiter: str, skipped_rows: int, width: int) -> list[EncodedColumn] | None:
    """Parse `content` as `csv.reader` does, but without creating a string per cell, which dominates its run time.

    Return None unless every row is empty or has `width` cells, and quotes enclose only whole cells.
    """
    max_rows = content.count(b"\n") + 1
    if not _is_supported_delimiter(delimiter) or not 0 < width * max_rows <= 2 * len(content):
        return None
    text = _to_terminated_array(content)
    codes = np.zeros((width, max_rows), np.int32)
    distinct = np.empty((width * max_rows, 4), np.int64)
    slots = np.zeros(2 ** (2 * width * max_rows).bit_length(), np.int32)
    row_count, distinct_count = _encode_cells(text, ord(delimiter), skipped_rows, codes, distinct, slots)
    if row_count < 0:
        return None
    values: list[list[str]] = [[""] for _ in range(width)]
    for chunk_start in range(0, distinct_count, _CHUNK_SIZE):
        for start, end, column in zip(
            *distinct[chunk_start : min(chunk_start + _CHUNK_SIZE, distinct_count), :3].T.tolist(), strict=True
        ):
            cell = content[start:end].decode()
            values[column].append(cell[1:-1].replace('""', '"') if cell[0] == '"' else cell)
    return [EncodedColumn(column_values, codes[column, :row_count]) for column, column_values in enumerate(values)]


@kernel
def _encode_cells(
    text: Bytes, delimiter: int, skipped_rows: int, codes: Ints, distinct: Ints, slots: Ints
) -> tuple[int, int]:
    """Fill `codes`, and append each new cell's (start, end, column, code) to `distinct`. `slots` is its hash table.

    Return (row count, distinct cell count), or (-1, 0) if `text` is irregular.
    """
    width = len(codes)
    row = -skipped_rows
    start = column = distinct_count = 0
    counts = np.zeros(width, np.int64)
    while start < len(text):
        end = _find_cell_end(text, start, delimiter)
        if end < 0 or (row >= 0 and column >= width):
            return -1, 0
        if row >= 0 and end > start:
            slot = _find_slot(text, start, end, column, distinct, slots)
            if not slots[slot]:
                counts[column] += 1
                distinct[distinct_count] = start, end, column, counts[column]
                distinct_count += 1
                slots[slot] = distinct_count
            codes[column, row] = distinct[slots[slot] - 1, 3]
        if text[end] == delimiter:
            column += 1
        elif row >= 0 and column != width - 1 and (column or end > start):
            return -1, 0
        else:
            row, column = row + 1, 0
        start = end + (2 if text[end] == _CARRIAGE_RETURN else 1)
    return max(row, 0), distinct_count


@kernel
def _find_cell_end(text: Bytes, start: int, delimiter: int) -> int:
    """Return the offset of the delimiter or line break after the cell at `start`, or -1 if the cell is irregular."""
    end = start
    while end < len(text) and text[end] == _QUOTE:  # an escaped quote ends one span and starts the next
        end += 1
        while end < len(text) and text[end] != _QUOTE:
            end += 1
        end += 1
    is_quoted = end > start
    while end < len(text):
        if (
            text[end] == delimiter
            or text[end] == _NEWLINE
            or (text[end] == _CARRIAGE_RETURN and text[end + 1] == _NEWLINE)
        ):
            return end
        if is_quoted or text[end] == _QUOTE or text[end] == _CARRIAGE_RETURN:
            break
        end += 1
    return -1


@kernel
def _find_slot(text: Bytes, start: int, end: int, column: int, distinct: Ints, slots: Ints) -> int:
    """Return the hash table slot that contains this cell of `column`, or the empty slot in which to insert it."""
    slot = np.int64(_hash_bytes(text, start, end, column) >> np.uint64(32)) % len(slots)
    while slots[slot]:
        entry = distinct[slots[slot] - 1]
        is_equal = entry[2] == column and entry[1] - entry[0] == end - start
        for offset in range(end - start if is_equal else 0):
            is_equal &= text[start + offset] == text[entry[0] + offset]
        if is_equal:
            break
        slot = (slot + 1) % len(slots)
    return int(slot)


def _is_supported_delimiter(delimiter: str) -> bool:
    """Return whether the kernels can split at `delimiter`."""
    return delimiter.isascii() and delimiter != " "


def _to_terminated_array(content: bytes) -> Bytes:
    """Return `content` as a byte array that ends in a newline, as the kernels require."""
    return np.frombuffer(content if content.endswith(b"\n") else content + b"\n", np.uint8)


def count_hyperedges(
    content: bytes, delimiter: str, skipped_rows: int, width: int, edge_column: int, node_column: int
) -> int:
    """Return a lower bound on the hyperedge count of a membership table, without decoding its cells."""
    if not _is_supported_delimiter(delimiter):
        return 0
    text = _to_terminated_array(content)
    hashes = np.empty(content.count(b"\n") + 1, np.uint64)
    hashes = hashes[: _hash_column(text, ord(delimiter), skipped_rows, width, edge_column, node_column, hashes)]
    hashes.sort()
    return int(np.count_nonzero(hashes[1:] != hashes[:-1])) + min(len(hashes), 1)


@kernel
def _hash_column(
    text: Bytes,
    delimiter: int,
    skipped_rows: int,
    width: int,
    edge_column: int,
    node_column: int,
    hashes: NDArray[np.uint64],
) -> int:
    """Write the hash of each membership row's `edge_column` cell to `hashes`, and return the number written.

    Skip comments, repeated headers, and rows in which the hyperedge or node cell may be blank.
    """
    row = -skipped_rows
    start = column = nonempty_count = hash_count = 0
    digest = header_digest = np.uint64(0)
    is_comment = False
    while start < len(text):
        end = _find_cell_end(text, start, delimiter)
        if end < 0:
            break
        content_start = start + (text[start] == _QUOTE)
        is_nonempty = content_start < end and text[content_start] > _SPACE and text[content_start] != _QUOTE
        if column == 0:
            is_comment = is_nonempty and text[content_start] == _HASH
        if column == edge_column:
            digest = _hash_bytes(text, content_start, end - (content_start - start), 0)
        nonempty_count += is_nonempty and column in (edge_column, node_column)
        column += 1
        if text[end] != delimiter:
            if row == -1:
                header_digest = digest
            elif row >= 0 and column == width and nonempty_count == 2 and not is_comment and digest != header_digest:
                hashes[hash_count] = digest
                hash_count += 1
            row += 1
            column = nonempty_count = 0
        start = end + (2 if text[end] == _CARRIAGE_RETURN else 1)
    return hash_count


@kernel
def _hash_bytes(text: Bytes, start: int, end: int, seed: int) -> np.uint64:
    digest = np.uint64(seed)
    for offset in range(start, end):
        digest = (digest ^ np.uint64(text[offset])) * np.uint64(0x9E3779B97F4A7C15)
    return digest
