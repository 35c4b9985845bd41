"""Readers of growth tables and media files, which produce the conditions of a fill."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Literal

from app.formats.ambiguity import AmbiguousInputError
from app.formats.fill_inputs.media import DEFAULT_UPTAKE, ID_HEADERS, MEDIUM_HEADERS, read_media
from app.formats.fill_inputs.records import ColumnRoles, FillInputRow, FillInputTable, read_fill_document
from app.formats.messages import prefix_errors, quote_value, quote_values
from app.formats.options import ReadLimits, Upload
from app.formats.tables.headers import normalise_header, split_words
from models.chemistry.identifiers import normalise_external_id
from models.core.errors import InvalidInputError, LimitError
from models.gapfilling.schemas import MAX_CONDITIONS, GrowthCondition, Medium

SourceElement = Literal["C", "N", "S", "P"]

_SOURCE_HEADERS: dict[SourceElement, str] = {
    "C": "carbonsource",
    "N": "nitrogensource",
    "S": "sulfursource",
    "P": "phosphorussource",
}
GROWTH_COLUMN_ROLES: ColumnRoles = {
    "growth": split_words("growth grows grew growthresult observedgrowth observed phenotype result"),
    "medium": [*MEDIUM_HEADERS, "basemedium"],
    "source": [
        *ID_HEADERS,
        "id",
        *_SOURCE_HEADERS.values(),
        *split_words("source substrate compound metabolite exchange"),
    ],
    "supplements": ["addtlcpd", "supplements", "supplement"],
    "knockouts": split_words(
        "geneko ko knockout knockouts geneknockout geneknockouts deletion deletions genedeletion mutant genotype"
    ),
    "element": split_words("element sourceelement sourcetype nutrienttype"),
    **{str(element): [header] for element, header in _SOURCE_HEADERS.items()},
}
_ELEMENTS: dict[str, SourceElement] = {
    **{
        name: element
        for element, header in _SOURCE_HEADERS.items()
        for name in (element.lower(), header.removesuffix("source"))
    },
    "sulphur": "S",
    "phosphate": "P",
}
_WILD_TYPE = ("wt", "wildtype", "no", "na", "")
# The default sources of each element in minimal media, as BiGG ids, ModelSEED ids and names.
_DEFAULT_SOURCES = {
    "C": "glc_D glc glyc succ lac_D lac_L ac pyr fru sucr "
    "cpd00027 cpd00100 cpd00036 cpd00221 cpd00159 cpd00029 cpd00020 cpd00082 cpd00076 "
    "glucose d_glucose glycerol succinate lactate acetate pyruvate fructose sucrose",
    "N": "nh4 nh3 no3 cpd00013 cpd19013 cpd00209 ammonium ammonia nitrate",
    "S": "so4 cpd00048 sulfate sulphate",
    "P": "pi cpd00009 phosphate",
}
_GROWTH_VALUES: dict[str, bool | None] = {
    **dict.fromkeys(split_words("+ ++ +++ 1 1.0 yes y true growth grows positive pos"), True),
    **dict.fromkeys([*split_words("- -- --- 0 0.0 no n false negative neg"), "no growth"], False),
    **dict.fromkeys(["", "na", "n/a", "#n/a", "nd", "?", "+/-", "±"], None),
}
_DASHES = str.maketrans("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}", "---")


def read_growth_results(
    table: FillInputTable,
    get_medium: Callable[[str], Medium],
    base: str | None,
    element: SourceElement | None,
    replaces: Sequence[str] | None,
) -> list[GrowthCondition]:
    """Return a condition for each row that has a result.

    A row specifies a medium, a source that replaces the medium's source, or both.
    """
    if not (table.columns["source"] or table.columns["medium"] or table.columns["supplements"]):
        raise InvalidInputError(
            f"The table has growth results, but none of its columns {quote_values(table.header)} specifies the "
            f"condition. Name a column `source` or `medium`."
        )
    default_element = element or next((candidate for candidate in _SOURCE_HEADERS if table.columns[candidate]), "C")
    conditions: dict[str, tuple[GrowthCondition, str]] = {}
    for record in table.records:
        if (grows := _parse_growth_value(record, table)) is None:
            continue
        medium_name, source = (
            record.get_cell(table.get_column("medium")),
            record.get_first_nonempty(table.columns["source"]),
        )
        supplements = _split_items(record.get_cell(table.get_column("supplements")))
        if not (medium_name or source or supplements):
            raise InvalidInputError(f"{record.location} has a result, but names no source or medium.")
        medium = get_medium(medium_name or base or "")
        label = source
        if source:
            row_element = _find_row_element(record, table, element)
            medium = _replace_source(medium, source, row_element, replaces)
            label = source if row_element == default_element else f"{source} as {row_element} source"
        name = " + ".join(filter(None, [medium_name, label, *supplements]))
        condition = GrowthCondition(
            name=name,
            medium=dict.fromkeys(supplements, DEFAULT_UPTAKE) | medium,
            grows=grows,
            source=source or next(iter(supplements), None),
        )
        earlier, location = conditions.setdefault(name, (condition, record.location))
        if earlier.grows != grows:
            raise InvalidInputError(
                f"{record.location} and {location.lower()} disagree on growth on {quote_value(name)}. Keep one of them."
            )
    if not conditions:
        raise InvalidInputError("The table has no growth results.")
    return [condition for condition, _ in conditions.values()]


def _split_items(cell: str) -> list[str]:
    return [item.strip() for item in cell.split(";") if item.strip().lower() not in ("", "none")]


def _find_row_element(record: FillInputRow, table: FillInputTable, default: SourceElement | None) -> SourceElement:
    """Return the element in the row's `element` cell, or else `default`, or else that of the row's source column."""
    if cell := record.get_cell(table.get_column("element")):
        if (element := _ELEMENTS.get(normalise_header(cell).removesuffix("source"))) is None:
            raise InvalidInputError(f"{record.location}: the element must be C, N, S or P, but is {quote_value(cell)}.")
        return element
    filled = [element for element in _SOURCE_HEADERS if record.get_first_nonempty(table.columns[element])]
    if len(filled) > 1:
        raise InvalidInputError(
            f"{record.location} has sources of {' and '.join(filled)}, but a row can replace only one. Name the "
            f"row's whole medium in a column `medium` instead."
        )
    return default or next(iter(filled or [element for element in _SOURCE_HEADERS if table.columns[element]]), "C")


def _parse_growth_value(record: FillInputRow, table: FillInputTable) -> bool | None:
    cells = _split_items(record.get_first_nonempty(table.columns["knockouts"]))
    if knockouts := [gene for gene in cells if normalise_header(gene) not in _WILD_TYPE]:
        raise InvalidInputError(
            f"{record.location} knocks out {quote_values(knockouts)}, but a fill can't fit mutants. Remove such rows.",
            code="unsupported_knockout",
        )
    cell = record.get_cell(table.get_column("growth"))
    token = cell.casefold().translate(_DASHES).removeprefix("'")  # a spreadsheet's text prefix
    if token not in _GROWTH_VALUES:
        raise InvalidInputError(
            f"{record.location}: growth must be + or -, yes or no, or 1 or 0, but is {quote_value(cell)}. "
            "Convert measurements to one of these."
        )
    return _GROWTH_VALUES[token]


def _normalise_compound(compound: str) -> str:
    return normalise_external_id(compound).casefold()


def _replace_source(medium: Medium, source: str, element: SourceElement, replaces: Sequence[str] | None) -> Medium:
    """Return `medium` with `source` in place of the replaced compounds, at their maximum uptake rate."""
    removed_keys = set(map(_normalise_compound, _DEFAULT_SOURCES[element].split() if replaces is None else replaces))
    replaced = {
        compound: uptake for compound, uptake in medium.items() if _normalise_compound(compound) in removed_keys
    }
    if removed_keys and not replaced:
        problem = f"no usual source of {element}" if replaces is None else f"none of {quote_values(replaces)}"
        raise AmbiguousInputError(
            f"The base medium has {problem}. Set `replaces` to the compound that each row's source replaces, "
            "or to `none` if the medium has no source of its own.",
            {"replaces": ["none", *medium]},
        )
    removed_keys.add(_normalise_compound(source))
    kept = {
        compound: uptake for compound, uptake in medium.items() if _normalise_compound(compound) not in removed_keys
    }
    return kept | {source: max(replaced.values(), default=0) or DEFAULT_UPTAKE}


def read_conditions(
    file: Upload,
    limits: ReadLimits,
    media: Upload | None = None,
    named_media: Mapping[str, Medium] | None = None,
    base: str | None = None,
    name: str | None = None,
    element: SourceElement | None = None,
    replaces: str | None = None,
) -> list[GrowthCondition]:
    """Read `file` as media or as growth results.

    `name` selects from a file of several media: one name, a comma-separated list, or `all`.

    The other arguments apply to growth results. Their rows and `base` refer to media in the file `media`, or else in
    `named_media`. Each row's source replaces the default source of `element`, or the compounds in `replaces`.
    """
    document = read_fill_document(file, limits)
    table = document.find_table(GROWTH_COLUMN_ROLES) if document.sheets else None
    if table is not None and table.columns["growth"]:
        file_media = {} if media is None else _read_media_file(media, limits)
        known = {known: medium for known, medium in (named_media or {}).items() if known not in file_media} | file_media
        base = base or (next(iter(file_media)) if len(file_media) == 1 else None)
        compounds = None if replaces is None else [] if replaces == "none" else _split_names(replaces)
        conditions = read_growth_results(table, partial(_find_medium, known, "base"), base, element, compounds)
    else:
        conditions = _select_media(read_media(document), name)
    if len(conditions) > MAX_CONDITIONS:
        raise LimitError(f"The file has {len(conditions):,} conditions: the limit is {MAX_CONDITIONS:,}.")
    return conditions


def _read_media_file(file: Upload, limits: ReadLimits) -> dict[str, Medium]:
    with prefix_errors("The media file"):
        return read_media(read_fill_document(file, limits))


def _split_names(names: str) -> list[str]:
    return [name.strip() for name in names.split(",") if name.strip()]


def _select_media(media: dict[str, Medium], name: str | None) -> list[GrowthCondition]:
    if name in media:
        names = [name]
    elif name == "all" or list(media) == [""] or (len(media) == 1 and not name):
        names = list(media)
    else:
        names = _split_names(name or "") or [""]
    return [
        GrowthCondition(name=selected_name or None, medium=_find_medium(media, "name", selected_name))
        for selected_name in names
    ]


def _find_medium(media: Mapping[str, Medium], option: str, name: str) -> Medium:
    if name in media:
        return media[name]
    matches = [medium for known_name, medium in media.items() if known_name.casefold() == name.casefold()]
    if len(matches) == 1:
        return matches[0]
    names = [known_name for known_name in media if known_name]
    hint = f"The media are {quote_values(names)}." if names else "Provide a media file with it."
    if name:
        raise InvalidInputError(f"There is no medium {quote_value(name)}. {hint}", code="unknown_medium")
    cause = "Growth results need a base medium" if option == "base" else "The file has several media"
    raise AmbiguousInputError(f"{cause}: choose one with `{option}`. {hint}", {option: names})
