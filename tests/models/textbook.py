"""The E. coli core model that ships with cobra. It has formulae and names, and trains in a second."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from app.formats import ReadLimits, ReadOptions, Upload, read_upload


@cache
def load_textbook():
    path = Path(find_spec("cobra").origin).parent / "data" / "textbook.xml.gz"
    return read_upload(Upload(path.read_bytes(), path.name), ReadOptions(), ReadLimits()).hypergraph
