"""Times a verified restoring of trained models, beside onnxsim's simplifying of the same files.

    python benchmarks/trained.py FOLDER                # DETR and Whisper
    python benchmarks/decoder_step.py export FOLDER    # SmolLM2
    python benchmarks/restoring.py FOLDER [FOLDER ...] [--peer-python PYTHON]

It also times the search on 1,000 nodes for an example that nothing matches, which is the longest.
Exits 1 if restoring takes longer than simplifying, or the search longer than 30 s.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from compare_peers import OURS, commands_for
from processes import (
    ONNX_MEND,
    describe_machine,
    in_child,
    measure_in_turn,
    print_header,
    print_row,
)

PEER = "onnxsim"
SEARCH_NODES, SEARCH_SECONDS = 1000, 30
REQUESTS = {
    "DETR": ("detr.onnx", ["pixel_values:batch,3,height,width"]),
    "Whisper": ("whisper.onnx", ["input_ids:batch,seq", "encoder_hidden_states:batch,_,_"]),
    "SmolLM2": (
        "float32.onnx",
        ["*_ids:batch,seq", "attention_mask:batch,past+seq", "past_key_values.*:batch,_,past,_"],
    ),
}


def write_search(folder: Path) -> None:
    """Each block scales by 6, which may be the length. The example's outputs are noise."""
    import numpy as np
    import onnx

    def block(i: int) -> str:
        return f"""a{i} = Mul(x{i}, six)  b{i} = Reshape(a{i}, heads)  c{i} = Softmax(b{i})
            d{i} = Reshape(c{i}, flat)  x{i + 1} = Add(d{i}, x{i})"""

    blocks = SEARCH_NODES // 5
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
        chain (float[6,8] x0) => (float[6,8] x{blocks})
        <float six = {{6}}, int64[3] heads = {{6, 2, 4}}, int64[2] flat = {{6, 8}}>
        {{ {" ".join(map(block, range(blocks)))} }}"""
    onnx.save(onnx.parser.parse_model(text), folder / "chain.onnx")
    noise = np.random.default_rng(0).standard_normal((2, 7, 8), np.float32)
    np.savez(folder / "example.npz", x0=noise[0], **{f"x{blocks}": noise[1]})


def time_restoring(name: str, model: Path, folder: Path, peer_python: str, repeats: int) -> bool:
    outputs = {tool: folder / f"{tool}.onnx" for tool in (OURS, PEER)}
    commands = commands_for(model, outputs, peer_python)
    commands[OURS] = [*commands[OURS], *(f"--input-shape={it}" for it in REQUESTS[name][1])]
    ours, peer = measure_in_turn(commands, repeats, outputs.values()).values()
    if error := ours.error or peer.error:
        sys.exit(f"{name}: {error}")
    costs = (f"{it.seconds:.1f} s, {it.cpu_seconds:.1f} s of CPU" for it in (ours, peer))
    ratios = ours.seconds / peer.seconds, ours.cpu_seconds / peer.cpu_seconds
    print_row(name, *costs, *(f"{ratio:.2f}" for ratio in ratios))
    return ratios[0] <= 1


def time_search(folder: Path) -> bool:
    in_child(write_search, folder)
    command = [*ONNX_MEND, "repair", folder / "chain.onnx", "-o", folder / "out.onnx"]
    command += ["--input-shape=x0:seq,8", "--example", folder / "example.npz"]
    (cost,) = measure_in_turn({"search": command}, repeats=1).values()
    if "example" not in (cost.error or ""):
        sys.exit(f"the search was to end without a match: {cost.error}")
    print(
        f"\nsearch on {SEARCH_NODES:,} nodes: {cost.seconds:.1f} s, {cost.cpu_seconds:.1f} s of CPU"
    )
    return cost.seconds <= SEARCH_SECONDS


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("folders", nargs="*", type=Path, metavar="FOLDER", help="where the exports are")
    add("--peer-python", default=sys.executable, help="an interpreter that has onnxsim")
    add("--repeats", type=int, default=3, help="runs of each tool; the median counts")
    arguments = parser.parse_args()
    print(describe_machine())
    print_header("model", OURS, PEER, "time ratio", "CPU ratio")
    are_met = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, (file, _) in REQUESTS.items():
            model = next((it / file for it in arguments.folders if (it / file).is_file()), None)
            if model is None:
                print_row(name, f"no folder has {file}")
                continue
            options = Path(scratch), arguments.peer_python, arguments.repeats
            are_met.append(time_restoring(name, model, *options))
        are_met.append(time_search(Path(scratch)))
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
