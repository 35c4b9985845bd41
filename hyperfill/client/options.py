"""The client's keyword arguments. Those annotated with `OptionHelp` are also command-line options.

An omitted option takes the service's default.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

from hyperfill.client.inputs import InputData, PathLike

CATALOGUE = "bigg"
FileFormat = Literal["sbml", "cobra", "yaml", "json", "hif", "csv"]
type HypergraphSource = InputData
type Medium = PathLike | Mapping[str, float]
"""A medium's name, `complete`, a file, or the maximum uptake rate of each compound."""


class OptionHelp(NamedTuple):
    text: str
    metavar: str | None = None
    cli_type: object = None  # the command-line type, if it differs from the keyword's
    flag: str | None = None  # the flag name, if it differs from the keyword


class ReadOptions(TypedDict, total=False):
    """Options that resolve ambiguities in a file."""

    node_column: Annotated[str, OptionHelp("The table's column of nodes, or several with commas.", "COLUMN")]
    hyperedge_column: Annotated[str, OptionHelp("The column that groups its rows.", "COLUMN")]
    equation_column: Annotated[str, OptionHelp("The column of equations.", "COLUMN")]
    time_column: Annotated[str, OptionHelp("The column of dates, or none.", "COLUMN")]
    time_unit: Annotated[str, OptionHelp("Of numeric times, such as unix_milliseconds or days.", "UNIT")]
    day_first: Annotated[bool, OptionHelp("Whether 03/04/21 is the 3rd of April.")]
    type_column: Annotated[str, OptionHelp("The column of each node's type.", "COLUMN")]
    typed: Annotated[bool, OptionHelp("Take the names of the node columns as types.")]
    sheet: Annotated[str, OptionHelp("A workbook's sheet, or several with commas.", "NAME")]
    header: Annotated[bool, OptionHelp("Whether the table's columns have names.")]
    header_row: Annotated[int, OptionHelp("The row that has those names, from 1.", "N")]
    delimiter: Annotated[str, OptionHelp("Between cells: a character, tab or space.", "TEXT")]
    separator: Annotated[str, OptionHelp("Between the nodes in a cell, or none.", "TEXT")]
    encoding: Annotated[str, OptionHelp("Of the text, such as cp1250.", "NAME")]
    format: Annotated[str, OptionHelp("Such as table, lines or equations.", "FORMAT", flag="input_format")]
    single_nodes: Annotated[bool, OptionHelp("Store a file even if each hyperedge has one node.")]
    pseudo: Annotated[str, OptionHelp("Hyperedges to keep out of training, with commas.", "IDS")]
    not_pseudo: Annotated[str, OptionHelp("Reactions to train on, even if they resemble biomass.", "IDS")]


class TrainingOptions(TypedDict, total=False):
    """Training options. A `HypergraphSource` is a stored hypergraph, its name, or any uploadable data."""

    pool: Annotated[
        HypergraphSource, OptionHelp("The candidates: a file, a stored hypergraph, or bigg.", "SOURCE", str)
    ]
    references: Annotated[
        HypergraphSource | Sequence[HypergraphSource],
        OptionHelp("Similar data to learn from: as --pool, or a directory. May be repeated.", "SOURCE", list[str]),
    ]
    method: Annotated[str, OptionHelp("How to learn: auto by default. `hyperfill methods` lists them.", "NAME")]
    target: Annotated[str, OptionHelp("What to predict: hyperedges by default, pairs or future.", "NAME")]
    horizon: Annotated[float | str, OptionHelp("How far ahead a future model looks, such as '90 days'.", "SPAN", str)]
    recipe: Annotated[Literal["tuned", "paper"], OptionHelp("paper: a method as it was published.")]
    seed: Annotated[int, OptionHelp("The same seed gives the same model. 0 by default.", "N")]
    evaluate: Annotated[
        bool,
        OptionHelp("Evaluate the model first. On by default, except in a fill from the catalogue."),
    ]
    suggest_only: Annotated[bool, OptionHelp("Train only what suggestions and fills need, which is quicker.")]
    test: Annotated[HypergraphSource, OptionHelp("Evaluate on these positive hyperedges.", "SOURCE", str)]
    test_fakes: Annotated[HypergraphSource, OptionHelp("Evaluate against these negatives.", "SOURCE", str)]
    cut_off: Annotated[float | str | date, OptionHelp("Evaluate on the hyperedges after this time.", "TIME", str)]
    test_share: Annotated[float, OptionHelp("The fraction of hyperedges to hold out.", "X")]
    split_seed: Annotated[int, OptionHelp("The same seed holds out the same hyperedges for every model.", "N")]
    pooling: Annotated[Literal["mean", "maxmin"], OptionHelp("Of a network's node vectors.")]
    hidden_size: Annotated[int, OptionHelp("The width of the network.", "N")]
    heads: Annotated[int, OptionHelp("A GAT's attention heads.", "N")]
    epochs: Annotated[int, OptionHelp("Passes over the data.", "N")]
    learning_rate: Annotated[float, OptionHelp("The optimiser's step size.", "X")]
    dropout: Annotated[float, OptionHelp("From 0 to below 1.", "X")]


class FillOptions(TypedDict, total=False):
    medium: Annotated[
        Medium | Sequence[Medium] | Mapping[str, Medium],
        OptionHelp("Where it must grow: a name such as M9, a file, or complete. May be repeated.", "MEDIUM", list[str]),
    ]
    growth: Annotated[InputData, OptionHelp("A table of where it grows and where it doesn't.", "FILE", Path)]
    base: Annotated[str, OptionHelp("The medium to which each compound of that table is added.", "NAME")]
    element: Annotated[Literal["C", "N", "S", "P"], OptionHelp("Whose source in that medium the compound replaces.")]
    replaces: Annotated[str, OptionHelp("Or the compounds that it replaces, with commas, or none.", "IDS")]
    media: Annotated[InputData, OptionHelp("Your own file of the media that the other options name.", "FILE", Path)]
    secrete: Annotated[
        str | Sequence[str], OptionHelp("A compound that it must secrete. May be repeated.", "ID", list[str])
    ]
    objective: Annotated[str, OptionHelp("A reaction of the draft, instead of its own objective.", "ID")]
    min_growth: Annotated[float, OptionHelp("The flux through the objective that counts as growth.", "X")]
    top: Annotated[
        int,
        OptionHelp(
            "Also add the best N that pass the checks. By default 0, or up to 25 if there is no objective.", "N"
        ),
    ]
    forbid: Annotated[str | Sequence[str], OptionHelp("A pool reaction not to add. May be repeated.", "ID", list[str])]
    weights: Annotated[InputData, OptionHelp("Pool ids with your own evidence, such as homology scores.", "FILE", Path)]
    time_limit: Annotated[float, OptionHelp("Then return the best valid result so far. 600 by default.", "SECONDS")]
    explain: Annotated[bool, OptionHelp("Add the evidence for each addition's score.")]
    conditions: Sequence[Mapping[str, Any]]  # in the API's format


class TrainAndFillOptions(FillOptions, TrainingOptions, total=False):
    """Options for a fill that trains its own model."""


class DraftOptions(TrainAndFillOptions, ReadOptions, total=False):
    """Options for the whole upload, train and fill pipeline. The read options apply to the draft."""


def check_option_names(options: Mapping[str, Any], group: type, function_name: str) -> None:
    """Raise TypeError for a key of `options` that the TypedDict `group` lacks."""
    if unknown := sorted(options.keys() - group.__annotations__.keys()):
        raise TypeError(f"{function_name}() got an unexpected keyword argument {unknown[0]!r}")


def select_set_options(options: Mapping[str, Any], group: type | None = None) -> dict[str, Any]:
    """Return the `options` that are not None, restricted to the keys of the TypedDict `group` if it is given."""
    return {
        name: value
        for name, value in options.items()
        if value is not None and (group is None or name in group.__annotations__)
    }
