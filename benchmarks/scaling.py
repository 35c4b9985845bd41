"""Measure each step on synthetic hypergraphs at one size and at ten times that: `python -m benchmarks.scaling`."""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
from matplotlib.figure import Figure

from benchmarks.measurement import ResourceUsage, ServiceMeter, format_duration, print_table
from models.learning.settings import MethodName
from tests import harness

SCALE_FACTOR, MAX_GROWTH = 10, 12
_MIN_MEGABYTES = 10  # smaller differences in process memory are noise
_COMMUNITY_SIZE = 40


def generate_reactions(count: int, seed: int) -> list[dict[str, Any]]:
    """Generate `count` reactions on `count // 2` nodes. Most members are from one community, and some
    are global hubs.
    """
    rng, node_count, generated = np.random.default_rng(seed), count // 2, []
    for start, size in zip(rng.integers(node_count, size=count), rng.integers(2, 7, count), strict=True):
        community_nodes = (start + rng.choice(_COMMUNITY_SIZE, size, replace=False)) % node_count
        members = [f"n{node}" for node in np.sort(community_nodes)]
        if rng.random() < 0.3:
            members.append(f"hub{int(node_count ** rng.random() ** 2)}")
        generated.append({"tail": members[: len(members) // 2], "head": members[len(members) // 2 :]})
    return generated


def measure_steps(size: int, methods: Sequence[str], directory: Path) -> dict[str, ResourceUsage]:
    """Return the resource usage of each step. Memory is the peak above the idle service's."""
    edges, candidates, file = (
        generate_reactions(size, 0),
        generate_reactions(size, 1)[: size // 5],
        directory / "reactions.json",
    )
    file.write_text(json.dumps({"hyperedges": edges}))
    with harness.run_service() as service:
        meter, costs, results = ServiceMeter(service), dict[str, ResourceUsage](), dict[str, Any]()
        idle_megabytes = meter.measure_action(lambda: None).megabytes

        def measure_step(name: str, action: Callable[[], object], repeats: int = 1) -> Any:
            cost = meter.measure_action(lambda: results.update({name: action()}), repeats)
            costs[name] = ResourceUsage(cost.seconds, max(cost.megabytes - idle_megabytes, _MIN_MEGABYTES))
            print(f"{size:,}: {name}, {format_duration(cost.seconds)}", file=sys.stderr)
            return results[name]

        hypergraph = measure_step("Upload JSON", partial(meter.upload_file, file), 3)
        for file_format, suffix in ("csv", "csv"), ("hif", "hif.json"), ("sbml", "xml"):
            exported = directory / f"exported.{suffix}"
            exported.write_bytes(
                measure_step(
                    f"Export {file_format.upper()}", partial(meter.export_hypergraph, hypergraph, file_format), 3
                )
            )
            measure_step(f"Upload {file_format.upper()}", partial(meter.upload_file, exported), 3)
        post_query = partial(meter.post_query, model=measure_step("Train auto", partial(meter.train_model, hypergraph)))
        measure_step("First score", partial(post_query, "/score", candidates=candidates[:1]))
        measure_step("Score a fifth as many", partial(post_query, "/score", candidates=candidates), 3)
        measure_step("Orient a fifth as many", partial(post_query, "/direction", reactions=candidates), 3)
        measure_step("Explain 100", partial(post_query, "/score", candidates=candidates[:100], explain=True), 3)
        measure_step(
            "Complete 20", partial(post_query, "/complete", queries=[edge["head"] for edge in candidates[:20]]), 3
        )
        measure_step("First suggest", partial(post_query, "/suggest"))
        scratch_file = directory / "other.json"
        references = []
        for seed in range(2, 7):  # each reference has four fifths of the reactions, plus `size` of its own
            kept = [edge for row, edge in enumerate(edges) if (row + seed) % 5]
            scratch_file.write_text(json.dumps({"hyperedges": kept + generate_reactions(size, seed)}))
            references.append(meter.upload_file(scratch_file))
        model = measure_step(
            "Train with five references", partial(meter.train_model, hypergraph, references=references)
        )
        measure_step("Fill by rank", partial(meter.post, "/fills?wait=600", json={"model": model, "top": 25}))
        timed_edges = [{"nodes": edge["tail"] + edge["head"], "time": row} for row, edge in enumerate(edges)]
        scratch_file.write_text(json.dumps({"hyperedges": timed_edges}))
        temporal_hypergraph = meter.upload_file(scratch_file)
        for target in "pairs", "future":
            model = measure_step(f"Train for {target}", partial(meter.train_model, temporal_hypergraph, target=target))
            measure_step(f"First suggest for {target}", partial(meter.post_query, "/suggest", model))
        for method in methods:
            measure_step(f"Train {method}", partial(meter.train_model, hypergraph, method=method))
    return costs


def plot_growth(small: dict[str, ResourceUsage], large: dict[str, ResourceUsage], size: int, path: Path) -> None:
    figure = Figure(figsize=(9, 1.4 + 0.27 * len(small)), layout="constrained")
    figure.suptitle(f"Growth from {size:,} to {SCALE_FACTOR * size:,} hyperedges")
    for metric_index, (axes, title) in enumerate(
        zip(figure.subplots(1, 2, sharey=True), ("Time", "Memory"), strict=True)
    ):
        growth = [large[name][metric_index] / small[name][metric_index] for name in small]
        bars = axes.barh(list(small), growth, color=["#b3402a" if g > MAX_GROWTH else "#2f6f9f" for g in growth])
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.axvline(MAX_GROWTH, color="grey", linestyle="--")
        axes.set(title=title, xlabel=f"times (the line is at {MAX_GROWTH})", xlim=(0, 1.15 * max(*growth, MAX_GROWTH)))
        axes.set_ylim(len(small) - 0.4, -0.6)
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def main() -> None:
    other_methods = [method for method in get_args(MethodName) if method != "auto"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=3000, help="hyperedges in the smaller hypergraph")
    parser.add_argument(
        "--methods", nargs="*", choices=other_methods, default=other_methods, help="to train beside auto"
    )
    parser.add_argument("--plot", type=Path, default=Path("scaling.png"))
    arguments = parser.parse_args()
    sizes = arguments.size, SCALE_FACTOR * arguments.size
    with tempfile.TemporaryDirectory() as directory:
        small, large = (measure_steps(size, arguments.methods, Path(directory)) for size in sizes)
    plot_growth(small, large, arguments.size, arguments.plot)

    def format_row(name: str) -> list[str]:
        (time, memory), (large_time, large_memory) = small[name], large[name]
        times = format_duration(time), format_duration(large_time), f"{large_time / time:.1f}"
        return [name, *times, f"{memory:,.0f}", f"{large_memory:,.0f}", f"{large_memory / memory:.1f}"]

    headings = [f"{metric} at {size:,}" if size else "Growth" for metric in ("Time", "MB") for size in (*sizes, 0)]
    print_table(["Step", *headings], map(format_row, small))


if __name__ == "__main__":
    main()
