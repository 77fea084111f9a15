"""Exports modules with dynamic sizes by onnx_mend.export and by PyTorch's two exporters.

Each result is run at sizes of the benchmark's own choice, and compared with PyTorch.
"""

import argparse
import fnmatch
import json
import logging
import multiprocessing
import os
import statistics
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from architecture import Architecture, Binding, Signature
from torch import nn
from torch_source import TorchSource, tensors, with_random_weights

import onnx_mend

Cases = list[tuple[Architecture[nn.Module], bool]]
"""Each architecture, and whether it is held out."""

TOOLS = ("onnx-mend", "script", "dynamo")
VERDICTS = ("right", "limited", "failed", "wrong")
TIME_LIMIT = 900


def _with_a_third_held_out(architectures: list[Architecture[nn.Module]]) -> Cases:
    return [(it, zlib.crc32(it.name.encode()) % 3 == 0) for it in architectures]


# Each suite imports its own libraries, so that only those need be installed.
def small_modules() -> Cases:
    from size_modules import SIZE_MODULES

    return _with_a_third_held_out(SIZE_MODULES)


def library_models() -> Cases:
    from libraries.families import DEV, HELD_OUT
    from libraries.source_families import FAMILIES

    own = _with_a_third_held_out([it.architecture() for it in FAMILIES])
    return [*((it.architecture(), it in HELD_OUT) for it in (*DEV, *HELD_OUT)), *own]


def zoo_models() -> Cases:
    from export import torch_suite

    return _with_a_third_held_out(list(torch_suite()[0]))


SUITES: dict[str, Callable[[], Cases]] = {
    "small": small_modules,
    "libraries": library_models,
    "zoo": zoo_models,
}


def export(tool: str, source: TorchSource, signature: Signature) -> onnx.ModelProto:
    if tool != "onnx-mend":
        return source.export(tool, signature, dynamic=True)
    return onnx_mend.export(
        source.module,
        tensors(signature.feeds(signature.sample)),
        input_names=list(signature.inputs),
        dynamic_axes={name: spec.axes for name, spec in signature.inputs.items()},
    ).to_proto()


def verdicts(
    model: onnx.ModelProto, source: TorchSource, signature: Signature
) -> Iterator[tuple[str, Binding]]:
    """A size under `beyond` may fail loudly. One that the source rejects is left out."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for binding in (*signature.bindings, *signature.beyond):
        feeds = signature.feeds(binding, seed=1)
        try:
            expected = source.run(signature.feeds(binding, seed=1))  # it may write to its inputs
        except Exception:
            continue
        try:
            outputs = session.run(None, {it.name: feeds[it.name] for it in session.get_inputs()})
        except Exception:
            yield ("right" if binding in signature.beyond else "limited"), binding
        else:
            yield ("right" if all(map(are_equal, outputs, expected)) else "wrong"), binding


def are_equal(actual: Any, expected: Any) -> bool:
    scale = float(np.abs(np.nan_to_num(expected, posinf=0, neginf=0)).max(initial=0))
    tolerance = max(2e-4 * scale, 1e-6)
    is_alike = actual.shape == expected.shape
    return is_alike and np.allclose(actual, expected, 1e-3, tolerance, equal_nan=True)


def built(architecture: Architecture[nn.Module]) -> TorchSource:
    try:
        return with_random_weights(architecture, rows=2)
    except RuntimeError:  # it takes one row only
        return with_random_weights(architecture, rows=1)


def measure(tool: str, architecture: Architecture[nn.Module], file: Path) -> None:
    """Runs in a process of its own. The time is CPU time, with that of child processes."""
    torch.set_num_threads(1)
    # A module may cache its last sizes, so the truth comes from another instance.
    source, truth = built(architecture), built(architecture)
    source.script_opset, started = 18, sum(os.times()[:4])
    seconds = None
    try:
        model = export(tool, source, architecture.signature)
        seconds = sum(os.times()[:4]) - started
        found = verdicts(model, truth, architecture.signature)
        verdict, detail = max(found, key=lambda it: VERDICTS.index(it[0]))
    except Exception as error:
        verdict, detail = "failed", {str(error)[:300]: 0}
    seconds = seconds or sum(os.times()[:4]) - started
    file.write_text(json.dumps({"verdict": verdict, "detail": str(detail), "seconds": seconds}))


def result_of(tool: str, architecture: Architecture[nn.Module], folder: Path) -> dict[str, Any]:
    """A result that is in the folder already is not measured again."""
    file = folder / f"{architecture.name}.{tool}.json"
    if not file.exists():
        child = multiprocessing.get_context("fork").Process(
            target=measure, args=(tool, architecture, file)
        )
        child.start()
        child.join(TIME_LIMIT)
        child.kill()
    lost = {"verdict": "failed", "detail": "no answer", "seconds": TIME_LIMIT}
    return json.loads(file.read_text()) if file.exists() else lost


def warm_up() -> None:
    """What each tool imports on its first call counts for none of them."""
    module, arguments = nn.Sequential(nn.LayerNorm(3), nn.GELU()), (torch.ones(2, 3),)
    torch.onnx.export(module.eval(), arguments, verbose=False)
    onnx_mend.export(module, arguments, dynamic_axes={"input": [0]})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where each result is kept")
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--part", choices=["dev", "held-out", "all"], default="dev")
    parser.add_argument("--only", action="append", help="a pattern for the names")
    parser.add_argument("--tool", action="append", choices=TOOLS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    onnxruntime.set_default_logger_severity(4)
    torch.set_num_threads(1)
    folder, tools = arguments.folder / arguments.suite, arguments.tool or TOOLS
    folder.mkdir(parents=True, exist_ok=True)
    cases = SUITES[arguments.suite]()
    warm_up()
    counts, ratios = {tool: Counter[str]() for tool in tools}, []
    for architecture, is_held_out in cases:
        is_chosen = any(fnmatch.fnmatch(architecture.name, it) for it in arguments.only or "*")
        if not is_chosen or arguments.part == ("dev" if is_held_out else "held-out"):
            continue
        results = {tool: result_of(tool, architecture, folder) for tool in tools}
        for tool, it in results.items():
            counts[tool][it["verdict"]] += 1
            detail = it["detail"] * (it["verdict"] != "right" and tool == TOOLS[0])
            print(
                architecture.name, tool, it["verdict"], f"{it['seconds']:.1f} s", detail, flush=True
            )
        if TOOLS[0] in results and results.get("dynamo", {}).get("verdict", "failed") != "failed":
            ratios.append(results[TOOLS[0]]["seconds"] / results["dynamo"]["seconds"])
    for tool, count in counts.items():
        print(f"{tool}: {', '.join(f'{count[it]} {it}' for it in VERDICTS)}")
    if ratios:
        print(f"time, as a multiple of dynamo's: median {statistics.median(ratios):.1f}")


if __name__ == "__main__":
    main()
