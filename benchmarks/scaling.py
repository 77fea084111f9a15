"""Measures how onnx-mend's cost grows with the graph, its start-up, and what verification adds.

    python benchmarks/scaling.py

Every figure is of a whole process. The verification part downloads three models unless given some.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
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

PARTS = ("help", "chains", "verification")


def write_chain(path: Path, count: int, frozen: bool) -> None:
    """`count` nodes in blocks that reshape by a run-time shape, or by one baked at batch 1."""
    import onnx

    def block(i: int) -> str:
        if frozen:
            return f"""a{i} = Reshape(x{i}, heads)  b{i} = Softmax(a{i})  c{i} = Reshape(b{i}, flat)
                d{i} = Add(c{i}, x{i})  x{i + 1} = Tanh(d{i})"""
        return f"""s{i} = Shape(x{i})  n{i} = Gather(s{i}, first)  t{i} = Concat<axis=0>(n{i}, rest)
            r{i} = Reshape(x{i}, t{i})  x{i + 1} = Tanh(r{i})"""

    blocks, rows = count // 5, 1 if frozen else "batch"
    constants = (
        "int64[3] heads = {1, 2, 4}, int64[2] flat = {1, 8}"
        if frozen
        else "int64[1] first = {0}, int64[1] rest = {-1}"
    )
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        chain (float[{rows},8] x0) => (float[{rows},8] x{blocks}) <{constants}>
        {{ {" ".join(map(block, range(blocks)))} }}"""
    onnx.save(onnx.parser.parse_model(text), path)


def costs_of(commands: dict[str, Command], repeats: int) -> list[Cost]:
    costs = measure_in_turn(commands, repeats)
    for name, cost in costs.items():
        if cost.error:
            sys.exit(f"{name}: {cost.error}")
    return list(costs.values())


def repair(model: Path, folder: Path, *flags: str) -> Command:
    return [*ONNX_MEND, "repair", model, "-o", folder / "out.onnx", *flags]


def print_costs(label: str, first: Cost, second: Cost, *ratios: float) -> None:
    figures = (f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" for cost in (first, second))
    print_row(label, *figures, *(f"{ratio:.1f}" for ratio in ratios))


def measure_help(repeats: int) -> None:
    commands: dict[str, Command] = {
        "onnx-mend --help": [*ONNX_MEND, "--help"],
        "python -c pass": [sys.executable, "-c", "pass"],
    }
    print_header("command", "seconds")
    for name, cost in zip(commands, costs_of(commands, max(repeats, 9))):
        print_row(f"`{name}`", f"{cost.seconds:.3f}")


def measure_chains(nodes: int, folder: Path, repeats: int) -> None:
    counts = (nodes, 10 * nodes)
    print_header("chain", *(f"{count:,} nodes" for count in counts), "time ratio", "memory ratio")
    for label, flags in (("dynamic", []), ("restoring the batch", ["--input-shape", "x0:batch,8"])):
        commands = {}
        for count in counts:
            model = folder / f"chain_{count}.onnx"
            in_child(write_chain, model, count, bool(flags))
            commands[f"{label}, {count} nodes"] = repair(model, folder, "--no-verify", *flags)
        short, long = costs_of(commands, repeats)
        ratios = long.seconds / short.seconds, long.megabytes / short.megabytes
        print_costs(label, short, long, *ratios)


def measure_verification(models: dict[str, Path], folder: Path, repeats: int) -> None:
    print_header("model", "`--no-verify`", "default", "seconds added")
    for name, model in models.items():
        commands = {
            f"{name}, unverified": repair(model, folder, "--no-verify"),
            f"{name}, verified": repair(model, folder),
        }
        bare, verified = costs_of(commands, repeats)
        print_costs(name, bare, verified, verified.seconds - bare.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("models", nargs="*", type=Path, help="default: three models from huggingface.co")
    add("--only", action="append", choices=PARTS, help="a part to run; can be repeated")
    add(
        "--nodes", type=int, default=10_000, help="the shorter chain; the longer has ten times that"
    )
    add("--repeats", type=int, default=3, help="runs of each command; the median counts")
    add("--peer-python", default=sys.executable, help="an interpreter that has huggingface_hub")
    arguments = parser.parse_args()
    if arguments.repeats < 1 or arguments.nodes < 5:
        parser.error("--repeats must be 1 or more, and --nodes 5 or more")
    parts = arguments.only or PARTS
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        if "help" in parts:
            measure_help(arguments.repeats)
        if "chains" in parts:
            measure_chains(arguments.nodes, Path(folder), arguments.repeats)
        if "verification" in parts:
            models = find_models(arguments.models, arguments.peer_python)
            measure_verification(models, Path(folder), arguments.repeats)


if __name__ == "__main__":
    main()
