import gzip
import json

import pytest

from app.formats import AmbiguousInputError, ReadLimits, Upload
from app.formats.fill_inputs.conditions import read_conditions
from app.formats.fill_inputs.weights import read_weights
from models.core.errors import InvalidInputError, LimitError

NAMED_MEDIA = {"M9": {"glc__D": 8, "nh4": 5, "pi": 100}, "salts": {"nh4": 5}}
TWO_MEDIA = (
    "medium\tdescription\tcompound\tname\nLB\tBroth\tadn\tAdenosine\nLB\tBroth\to2\tO2\nM9\tSalts\tpi\tPhosphate\n"
)


def read_condition_tuples(text, **options):
    conditions = read_conditions(Upload(text.encode()), ReadLimits(), named_media=NAMED_MEDIA, **options)
    return [(condition.name, condition.medium, condition.grows) for condition in conditions]


@pytest.mark.parametrize(
    "text",
    [
        'compounds,name,maxFlux\ncpd00027,"D,Glucose",2.5\ncpd00011,CO2,0\n',
        "id\tname\tconcentration\tminflux\tmaxflux\ncpd00027\tGlc\t0.001\t-100\t2.5\ncpd00011\tCO2\t0.001\t-100\t-1\n",
        "Glucose\t262/1/1\t1\t1\tbiolog\tcpd00027;-100;2.5;0.001\tcpd00011;-100;0;0.001\t\n",
        "```csv\ncompound,uptake\ncpd00027,2.5\ncpd00011,0\nTotal,2.5\n```",
        "cpd00027 2.5\ncpd00011 0\n",
        "# my medium\ncpd00027,Glucose,2.5\n\ncpd00011,CO2,0\n",
        "My medium;\n\nCompound;Uptake (mmol/gDW/h)\r\ncpd00027;2,5\r\ncpd00011;0\r\n",
        "exchange,lower bound\ncpd00027,-2.5\ncpd00011,0\n",
        '{"cpd00027": 2.5, "cpd00011": 0}',
        ",0\ncpd00027,2.5\ncpd00011,0.0\n",
        "reaction,flux,global_id\nEX_cpd00027_m,2.5,cpd00027\nEX_cpd00011_m,0,cpd00011\n",
        '{"name": "plain", "exchanges": {"cpd00027": -2.5, "cpd00011": 0}}',
        '{"mine": {"cpd00027": 2.5, "cpd00011": 0}}',
        json.dumps(
            {
                "mediacompounds": [
                    {"compound_ref": "489/6/1/compounds/id/cpd00027", "minFlux": -100, "maxFlux": 2.5},
                    {"compound_ref": "489/6/1/compounds/id/cpd00011", "minFlux": -100, "maxFlux": 0},
                ]
            }
        ),
    ],
)
def test_read_conditions_parses_each_medium_layout(text):
    [(_, medium, grows)] = read_condition_tuples(text)
    assert (medium, grows) == ({"cpd00027": 2.5, "cpd00011": 0}, True)


def test_read_conditions_uses_default_uptake_without_rates():
    assert read_condition_tuples("acetic acid\nfolic acid\no2\n")[0][1] == {
        "acetic acid": 10,
        "folic acid": 10,
        "o2": 10,
    }


def test_read_conditions_requires_name_for_multiple_media():
    with pytest.raises(AmbiguousInputError) as raised:
        read_condition_tuples(TWO_MEDIA)
    assert raised.value.choices == {"name": ["LB", "M9"]}
    assert read_condition_tuples(TWO_MEDIA, name="LB") == [("LB", {"adn": 10, "o2": 10}, True)]
    assert read_condition_tuples(TWO_MEDIA, name="all") == read_condition_tuples(TWO_MEDIA, name="LB, M9")


def test_read_conditions_replaces_base_medium_source():
    table = "bigg_id\tcompound\tgrowth\tseed\nac\tAcetate\t++\tcpd1\n\tUrea\t--\tcpd2\nxyl\tXylose\tNA\t\n"
    assert read_condition_tuples(table, base="M9") == [
        ("ac", {"nh4": 5, "pi": 100, "ac": 8}, True),
        ("cpd2", {"nh4": 5, "pi": 100, "cpd2": 8}, False),
    ]
    nitrogen = [("urea", {"glc__D": 8, "pi": 100, "urea": 5}, True)]
    assert read_condition_tuples("source,growth\nurea,yes", base="m9", element="N") == nitrogen
    assert read_condition_tuples("source,growth\nurea,yes", base="M9", replaces="EX_nh4_e") == nitrogen
    assert read_condition_tuples("nitrogen source,growth\nurea,1", base="M9") == nitrogen


@pytest.mark.parametrize(
    "table",
    [
        "source,element,knockout,growth\ngln,C,WT,+\ngln,Nitrogen,,-\n",
        "carbon source,nitrogen source,growth\ngln,,+\n,gln,-\n",
    ],
)
def test_read_conditions_replaces_source_of_each_rows_element(table):
    assert read_condition_tuples(table, base="M9") == [
        ("gln", {"nh4": 5, "pi": 100, "gln": 8}, True),
        ("gln as N source", {"glc__D": 8, "pi": 100, "gln": 5}, False),
    ]


def test_read_conditions_requires_replaces_without_default_source():
    with pytest.raises(AmbiguousInputError, match="no usual source of C"):
        read_condition_tuples("source,growth\nac,+", base="salts")
    assert read_condition_tuples("source,growth\nac,+", base="salts", replaces="none") == [
        ("ac", {"nh4": 5, "ac": 10}, True)
    ]


def test_read_conditions_resolves_media_from_file_and_catalogue():
    table = "geneko\tmediaws\tmedia\taddtlCpd\tgrowth\nnone\tws\tM9\tac;fru\t1\nnone\tws\tsalts\tnone\t0\n"
    assert read_condition_tuples(table, media=Upload(gzip.compress(TWO_MEDIA.encode()))) == [
        ("M9 + ac + fru", {"pi": 10, "ac": 10, "fru": 10}, True),
        ("salts", {"nh4": 5}, False),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("compound,uptake\n", "no compounds"),
        ("compound,uptake\nglc,10\no2,lots", "Line 3: the uptake of 'o2' must be a number"),
        ("compound;uptake\nglc;1,000", "Line 2: '1,000' may be 1000 or 1.000"),
        ("compound,uptake\nglc,2,5", "Line 2 has more cells"),
        ("glc,10\no2,-10", "Line 2: 'o2' .* same sign"),
        ("glc;2,5\no2;1.000", "Line 2 has '1.000'"),
        ("glc,10\nglc,5", "Line 2: 'glc' .* once"),
        ("compound,concentration\nglc,0.02", "column of maximum uptake rates .* is ambiguous"),
        ('{"glc": "ten"}', "uptake of 'glc' must be a finite number"),
        ("<sbml/>", "XML"),
        ("source,growth\nac,+", "need a base medium"),
        ("medium,growth\nM10,+", "no medium 'M10'. The media are 'M9', 'salts'"),
        ("medium,growth\nM9,0.03", "Line 2: growth must be"),
        ("medium,growth\nM9,+\nM9,-", "Line 3 and line 2 disagree"),
        ("geneko,media,growth\nb0001,M9,1", "knocks out 'b0001'"),
        ("medium,knockout,growth\nM9,pgi,-", "Line 2 knocks out 'pgi'"),
        ("medium,source,element,growth\nM9,ac,Fe,+", "Line 2: the element must be"),
    ],
)
def test_read_conditions_reports_error_cause_and_location(text, message):
    with pytest.raises(InvalidInputError, match=message):
        read_condition_tuples(text)


def test_read_conditions_enforces_condition_limit():
    with pytest.raises(LimitError, match="limit is 1,000"):
        read_condition_tuples("source,growth\n" + "".join(f"s{index},+\n" for index in range(1001)), base="M9")


@pytest.mark.parametrize(
    "text",
    [
        "PGI\t0.5\nPFK\t120\n",
        "my id,homology\nPGI,0.5\nPFK,120\n",
        "gene,bitscore,reaction\nb1,0.5,PGI\nb2,120,PFK\nb3,40,PFK\n",
        '{"PGI": 0.5, "PFK": 120}',
    ],
)
def test_read_weights_parses_each_layout(text):
    assert read_weights(Upload(text.encode()), ReadLimits()) == {"PGI": 0.5, "PFK": 120}


@pytest.mark.parametrize(
    ("text", "message"),
    [("PGI,1\nPFK,-2", "Line 2: 'PFK'"), ("PGI,1\nPFK,", "Line 2"), ("a,1,2\nb,3,4", "Name the id column")],
)
def test_read_weights_rejects_invalid_input(text, message):
    with pytest.raises(InvalidInputError, match=message):
        read_weights(Upload(text.encode()), ReadLimits())


@pytest.mark.parametrize("reader", [read_conditions, read_weights])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Wróbel Łukasz Zażółć;1\nb;2".encode("cp1250"), "Save it as UTF-8"),
        ("Café,1\n".encode() + b"\xe9t\xe9,2\n", "Save it as UTF-8"),
        (b"%PDF-1.4\nendobj\nxref\n", "a PDF document"),
    ],
    ids=range(3),
)
def test_fill_input_decoding_errors_omit_encoding_option(reader, content, cause):
    with pytest.raises(InvalidInputError, match=cause) as caught:
        reader(Upload(content), ReadLimits())
    assert not isinstance(caught.value, AmbiguousInputError)
    assert "`encoding`" not in str(caught.value)
