"""Runs `onnx-mend repair`, with all its checks, beside other optimisers, each as a whole process.

    pip install -r benchmarks/requirements.txt
    python benchmarks/compare_peers.py

Prints time, peak memory and node counts, also for `repair --no-verify`. CPU time includes child
processes, and memory is that of the largest. With --cases, prints node counts over a folder.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from processes import (
    ONNX_MEND,
    Command,
    Cost,
    describe_machine,
    find_models,
    in_child,
    measure_in_turn,
    print_header,
    print_row,
)

OURS, UNVERIFIED, BASELINE = "onnx-mend", "onnx-mend --no-verify", "onnx-ir load and save"
# Each peer with its defaults, through its Python API, which spares it the tables that it prints.
PEERS = {
    "onnxslim": "import onnxslim; onnxslim.slim(source, target)",
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(source)[0], target)",
    "onnxscript": "import onnx_ir as ir, onnxscript.optimizer as optimizer; "
    "ir.save(optimizer.optimize(ir.load(source)), target)",
}
LOAD_AND_SAVE = "import onnx_ir as ir; ir.save(ir.load(source), target)"


def commands_for(model: Path, outputs: dict[str, Path], peer_python: str) -> dict[str, Command]:
    def script(python: str, code: str, tool: str) -> Command:
        prelude = "import sys; source, target = sys.argv[1:]; "
        return [python, "-c", prelude + code, model.resolve(), outputs[tool]]

    def command(tool: str) -> Command:
        if tool in PEERS:
            return script(peer_python, PEERS[tool], tool)
        if tool == BASELINE:
            return script(sys.executable, LOAD_AND_SAVE, tool)
        return [*ONNX_MEND, "repair", model, "-o", outputs[tool], *tool.split()[1:]]

    return {tool: command(tool) for tool in outputs}


def count_nodes(paths: dict[str, Path]) -> dict[str, int]:
    """The nodes of each file that are not Constant, with those in subgraphs and functions."""
    import onnx_ir as ir

    def count(model: ir.Model) -> int:
        graphs = (model.graph, *model.functions.values())
        return sum(node.op_type != "Constant" for graph in graphs for node in graph.all_nodes())

    return {name: count(ir.load(path)) for name, path in paths.items()}


def run_tools(
    model: Path, tools: list[str], peer_python: str, repeats: int
) -> tuple[dict[str, Cost], dict[str, int]]:
    """Each tool's cost, and the node counts of the input and of each result."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = {tool: Path(folder, f"{index}.onnx") for index, tool in enumerate(tools)}
        costs = measure_in_turn(
            commands_for(model, outputs, peer_python), repeats, outputs.values()
        )
        written = {tool: path for tool, path in outputs.items() if not costs[tool].error}
        return costs, in_child(count_nodes, {"input": model, **written})


def compare_costs(models: dict[str, Path], peers: list[str], python: str, repeats: int) -> bool:
    print_header("model", "tool", "seconds", "CPU seconds", "peak MB", "nodes")
    ratios: dict[str, list[float]] = {}
    for name, model in models.items():
        costs, nodes = run_tools(model, [OURS, UNVERIFIED, *peers, BASELINE], python, repeats)
        for tool, cost in costs.items():
            figures = f"{cost.seconds:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.megabytes:.0f}"
            print_row(name, tool, *figures, cost.error or nodes[tool])
        ours, rivals = [costs[OURS], costs[UNVERIFIED]], [costs[tool] for tool in peers]
        if (rivals := [it for it in rivals if not it.error]) and not any(it.error for it in ours):
            fastest, leanest = min(it.seconds for it in rivals), min(it.megabytes for it in rivals)
            ratios[name] = [
                x for it in ours for x in (it.seconds / fastest, it.megabytes / leanest)
            ]
    titles = ("time / fastest peer's", "memory / leanest peer's")
    print_header("model", *titles, "time, --no-verify", "memory, --no-verify")
    for name, row in ratios.items():
        print_row(name, *(f"{ratio:.2f}" for ratio in row))
    is_complete = len(ratios) == len(models)
    if is_complete:
        means = (statistics.geometric_mean(column) for column in zip(*ratios.values()))
        print_row("geometric mean", *(f"{mean:.2f}" for mean in means))
    return is_complete


def compare_counts(folder: Path, patterns: list[str], peer_python: str) -> bool:
    models = sorted({path for pattern in patterns for path in folder.glob(f"{pattern}/model.onnx")})
    if not models:
        sys.exit(f"no model.onnx in {folder} matches {' or '.join(patterns)}")
    columns, totals, failures = ["input", UNVERIFIED, *PEERS], Counter[str](), Counter[str]()
    print_header("case", *columns)
    for model in models:
        _, nodes = run_tools(model, columns[1:], peer_python, repeats=1)
        print_row(model.parent.relative_to(folder), *(nodes.get(c, "failed") for c in columns))
        totals.update({column: nodes.get(column, nodes["input"]) for column in columns})
        failures.update(column for column in columns if column not in nodes)
    print_row(f"total of {len(models)}", *(totals[column] for column in columns))
    for tool, count in failures.items():
        print(f"\n{tool} failed on {count}, which count with the nodes of their inputs.")
    return UNVERIFIED not in failures


def peer_versions(peer_python: str) -> str:
    code = "import sys, importlib.metadata as m; print(*map(m.version, sys.argv[1:]))"
    try:
        versions = subprocess.check_output(
            [peer_python, "-c", code, *PEERS], text=True, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        sys.exit(f"{peer_python} lacks a peer: pip install -r benchmarks/requirements.txt")
    return ", ".join(map(" ".join, zip(PEERS, versions.split())))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("models", nargs="*", type=Path, help="default: three models from huggingface.co")
    add("--peer-python", default=sys.executable, help="an interpreter that has the peers")
    add("--peer", action="append", choices=PEERS, help="time only this peer; can be repeated")
    add("--repeats", type=int, default=5, help="runs of each tool; the median counts")
    add("--cases", type=Path, metavar="FOLDER", help="count nodes over each model.onnx in it")
    add("--only", action="append", metavar="GLOB", help="case folders to count; can be repeated")
    arguments = parser.parse_args()
    if arguments.repeats < 1:
        parser.error("--repeats must be 1 or more")
    python = arguments.peer_python
    print(f"{describe_machine()}; {peer_versions(python)}")
    if arguments.cases:
        return 0 if compare_counts(arguments.cases, arguments.only or ["**"], python) else 1
    models = find_models(arguments.models, python)
    return 0 if compare_costs(models, arguments.peer or [*PEERS], python, arguments.repeats) else 1


if __name__ == "__main__":
    sys.exit(main())
