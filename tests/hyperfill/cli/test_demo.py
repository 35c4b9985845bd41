import re
from functools import partialmethod

from hyperfill import Hypergraph, connect
from hyperfill.cli.commands import demo


def test_demo_restores_growth(hyperfill, service_url, monkeypatch):
    monkeypatch.setattr(demo, "ServiceProcess", lambda *_, **__: service_url)
    monkeypatch.setattr(demo, "LocalService", connect)
    for method in "train", "fill":
        monkeypatch.setattr(Hypergraph, method, partialmethod(getattr(Hypergraph, method), epochs=1, evaluate=False))
    output = hyperfill("demo", "--no-stay").out
    assert re.findall(r"POST (/\w+)", output) == ["/hypergraphs", "/score", "/direction", "/fills"]
    scores, directions = re.split(r"\d\. POST", output)[2:4]
    assert len(re.findall(r"^ *[01]\.\d{3} ", scores, re.MULTILINE)) == 5
    assert "2 H2O2 -> " in directions
    assert "Unknown" not in output
    assert 0.1 < float(re.search(r" 0 +([\d.]+) +grows", output)[1]) < 2
    added_count, hit_count = map(
        int, re.search(r"(\d+) reactions were added because growth .* and (\d+) of", output).groups()
    )
    assert hit_count > added_count / 2


def test_hold_out_reactions_removes_orphaned_metabolites():
    reactions = [{"metabolites": {f"a{i}": -sign, f"b{i}": sign, "hub": 1}} for i in range(40) for sign in (1, -1)]
    metabolites = [{"id": node} for node in {node for reaction in reactions for node in reaction["metabolites"]}]
    draft, held_out = demo.hold_out_reactions(
        {"reactions": reactions, "metabolites": metabolites}, {"reactions": reactions[:60]}
    )
    assert (len(held_out), len(draft["reactions"])) == (3, 74)
    assert {node["id"] for node in draft["metabolites"]} & set().union(*held_out) == {"hub"}
