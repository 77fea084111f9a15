"""Measures onnx-mend's start-up, and how its cost grows with nodes, inputs and weights.

    python benchmarks/scaling.py

Every figure is of a whole process, and memory is that of the largest one, child processes included.
The weights part needs twice `--gigabytes` of room in the temporary folder.
"""

from __future__ import annotations

import argparse
import functools
import sys
import tempfile
from pathlib import Path

from processes import (
    ONNX_MEND,
    Command,
    Cost,
    describe_machine,
    in_child,
    measure_in_turn,
    print_header,
    print_row,
)

PARTS = ("help", "chains", "inputs", "weights")
_LAYER_WIDTH, _LAYERS_IN_GIGABYTE = 4096, 16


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


def write_columns(path: Path, count: int) -> None:
    """`count` inputs of one row, each with an output of its own."""
    import onnx

    inputs, outputs = (", ".join(f"float[1,4] {it}{i}" for i in range(count)) for it in "xy")
    nodes = " ".join(f"y{i} = Tanh(x{i})" for i in range(count))
    text = f'<ir_version: 8, opset_import: ["" : 17]> g ({inputs}) => ({outputs}) {{ {nodes} }}'
    onnx.save(onnx.parser.parse_model(text), path)


def write_layers(path: Path, gigabytes: int) -> None:
    """Dense layers with random weights, in a data file beside the model."""
    import numpy as np
    import onnx_ir as ir

    width, count = _LAYER_WIDTH, gigabytes * _LAYERS_IN_GIGABYTE
    weights = np.random.default_rng(0).standard_normal((width, width), np.float32) / width**0.5
    operands = ", ".join(f"float[{width},{width}] w{i}" for i in range(count))
    nodes = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(count))
    model = ir.from_onnx_text(
        f"""<ir_version: 8, opset_import: ["" : 17]>
        g (float[batch,{width}] x0, {operands}) => (float[batch,{width}] x{count}) {{ {nodes} }}"""
    )
    for shift in range(count):
        value = model.graph.inputs.pop()
        value.const_value = ir.LazyTensor(
            functools.partial(lambda by: ir.tensor(np.roll(weights, by)), shift),
            ir.DataType.FLOAT,
            ir.Shape(weights.shape),
            name=value.name,
        )
        model.graph.register_initializer(value)
    ir.save(model, path, external_data=f"{path.name}.data")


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


def measure_inputs(folder: Path, repeats: int) -> None:
    counts, commands = (300, 3000), {}
    print_header("inputs", *(f"{count:,}" for count in counts), "time ratio", "memory ratio")
    for count in counts:
        in_child(write_columns, model := folder / f"columns_{count}.onnx", count)
        shapes = (f"--input-shape=x{index}:batch,4" for index in range(count))
        commands[f"{count} inputs"] = repair(model, folder, "--no-verify", *shapes)
    few, many = costs_of(commands, repeats)
    ratios = many.seconds / few.seconds, many.megabytes / few.megabytes
    print_costs("restoring the batch", few, many, *ratios)


def measure_weights(gigabytes: int, folder: Path, repeats: int) -> None:
    print_header("weights", "`--no-verify`", "verified", "memory / weights")
    in_child(write_layers, model := folder / "layers.onnx", gigabytes)
    commands = {"bare": repair(model, folder, "--no-verify"), "verified": repair(model, folder)}
    bare, verified = costs_of(commands, repeats)
    print_costs(f"{gigabytes} GiB", bare, verified, verified.megabytes * 1e6 / (gigabytes << 30))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--only", action="append", choices=PARTS, help="a part to run; can be repeated")
    add(
        "--nodes", type=int, default=10_000, help="the shorter chain; the longer has ten times that"
    )
    add("--repeats", type=int, default=3, help="runs of each command; the median counts")
    add("--gigabytes", type=int, default=1, help="the size of the weights")
    arguments = parser.parse_args()
    if min(arguments.repeats, arguments.gigabytes) < 1 or arguments.nodes < 5:
        parser.error("--repeats and --gigabytes must be 1 or more, and --nodes 5 or more")
    parts = arguments.only or PARTS
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        if "help" in parts:
            measure_help(arguments.repeats)
        if "chains" in parts:
            measure_chains(arguments.nodes, Path(folder), arguments.repeats)
        if "inputs" in parts:
            measure_inputs(Path(folder), arguments.repeats)
        if "weights" in parts:
            measure_weights(arguments.gigabytes, Path(folder), arguments.repeats)


if __name__ == "__main__":
    main()
