"""The four prediction commands."""

from pathlib import Path
from typing import Annotated

from hyperfill.cli import arguments, tables
from hyperfill.cli.arguments import get_candidate_nodes, read_candidates
from hyperfill.cli.options import (
    DisplayFormatOption,
    ExplainOption,
    SourceArgument,
    UrlOption,
    make_argument,
    make_option,
)
from hyperfill.cli.terminal import print_notice, resolve_display_format
from hyperfill.client.options import ReadOptions
from hyperfill.client.service import DEFAULT_URL, connect

CandidatesArgument = Annotated[
    list[str] | None, make_argument("CANDIDATE", "Each 'a + b -> c', or nodes as 'a, b, c'.")
]
FileOption = Annotated[
    Path | None, make_option("Any file that can be uploaded. By default standard input.", "-f", "--file")
]
NodesOption = Annotated[
    Path | None,
    make_option("Members that the model has not seen: a node table, or a JSON list of nodes.", metavar="FILE"),
]
TypesOption = Annotated[
    list[str] | None, make_option("Propose only nodes of this type. May be repeated.", "--type", metavar="TYPE")
]
AmongOption = Annotated[
    list[str] | None, make_option("Propose only among these nodes. May be repeated.", metavar="NODE")
]


def score_candidates(
    source: SourceArgument,
    reading: ReadOptions,
    candidates: CandidatesArgument = None,
    file: FileOption = None,
    nodes: NodesOption = None,
    explain: ExplainOption = False,
    form: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Score how likely candidates are to be true hyperedges."""
    service = connect(url)
    resource = arguments.resolve_source(service, source)
    hyperedges = read_candidates(service, candidates, file, reading)
    tables.write_scores(form, resource.score(hyperedges, nodes=nodes, explain=explain).answer, hyperedges)


def predict_directions(
    source: SourceArgument,
    reading: ReadOptions,
    candidates: CandidatesArgument = None,
    file: FileOption = None,
    nodes: NodesOption = None,
    explain: ExplainOption = False,
    form: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Predict the direction of reactions.

    The written direction has no effect. For a set of nodes, this also predicts the two sides.
    """
    service = connect(url)
    resource = arguments.resolve_source(service, source)
    hyperedges = read_candidates(service, candidates, file, reading)
    tables.write_directions(form, resource.direction(hyperedges, nodes=nodes, explain=explain).answer, hyperedges)


def complete_sets(
    source: SourceArgument,
    reading: ReadOptions,
    sets: Annotated[list[str] | None, make_argument("SET", "Each one node, or several as 'a, b'.")] = None,
    file: FileOption = None,
    limit: Annotated[int, make_option("Proposals for each set.", "-n", "--limit", min=1, metavar="N")] = 10,
    types: TypesOption = None,
    among: AmongOption = None,
    explain: ExplainOption = False,
    form: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """Propose the node that is missing from a set.

    Given one node, a model trained with --target pairs or future lists its likely next partners.
    """
    service = connect(url)
    resource = arguments.resolve_source(service, source)
    queries = [get_candidate_nodes(candidate) for candidate in read_candidates(service, sets, file, reading)]
    tables.write_completions(form, resource.complete(queries, limit=limit, types=types, among=among, explain=explain))


def suggest_hyperedges(
    source: SourceArgument,
    limit: Annotated[int, make_option("How many.", "-n", "--limit", min=1, metavar="N")] = 25,
    offset: Annotated[int, make_option("Skip this many of the best.", min=0, metavar="N")] = 0,
    containing: Annotated[
        list[str] | None, make_option("Only those with this node. May be repeated.", metavar="NODE")
    ] = None,
    types: TypesOption = None,
    among: AmongOption = None,
    explain: ExplainOption = False,
    form: DisplayFormatOption = None,
    url: UrlOption = DEFAULT_URL,
) -> None:
    """List the hyperedges most likely to be missing, or to come.

    They come from the model's pool, or are generated if it has none.
    """
    resource = arguments.resolve_source(connect(url), source)
    response = resource.suggest(
        limit, offset=offset, containing=containing, types=types, among=among, explain=explain
    ).answer
    tables.write_suggestions(form, response)
    if resolve_display_format(form) == "table" and response["results"]:
        is_forecast = any(result["known"] for result in response["results"])
        advice = "" if is_forecast else f" To add some: hyperfill accept {response['model']} ID..."
        print_notice(f"{len(response['results']):,} of {response['total']:,}.{advice}")
