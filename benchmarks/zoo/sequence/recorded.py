"""Writes a model type's static exports as cases whose truth is what PyTorch gave."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from architecture import Signature
from cases import FORMAT_VERSION, log, require_equal
from recording import request_of
from torch_source import TorchSource, randomise

from sequence import forms, model_types
from sequence.precisions import PRECISIONS

_OPSET = 17
_SHORT_WINDOW = 8
_SLACK = 100  # on the tolerance, for 16 bits


def write_cases(model_type: str, out: Path) -> Iterator[str]:
    """Writes the whole sequence's export, and a decoder's step. Yields the kinds."""
    torch.manual_seed(0)
    attention = forms.pick(model_type, "attention", ("eager", "sdpa"))
    window = forms.pick(model_type, "window", (None, _SHORT_WINDOW))
    model = model_types.build(model_type, attention, window).eval()
    randomise(model)
    exporters = forms.pick(model_type, "exporter", (("script", "dynamo"), ("dynamo", "script")))
    is_decoder = model_types.is_causal(model_type) and not model.config.is_encoder_decoder
    for form, exporter in zip((forms.whole, forms.step)[: 1 + is_decoder], exporters):
        try:
            module, signature = form(model_type, model)
            source = TorchSource(module, _OPSET)
            yield from _write_form(model_type, form.__name__, exporter, source, signature, out)
        except Exception as error:  # exporters raise many types
            log.warning("%s/%s dropped: %.200s", model_type, form.__name__, error)


def _write_form(
    model_type: str, form: str, exporter: str, source: TorchSource, signature: Signature, out: Path
) -> Iterator[str]:
    truth = {
        f"{index}:output{f'_{place}' if place else ''}": array
        for index, binding in enumerate([*signature.bindings, *signature.beyond])
        for place, array in enumerate(source.run(signature.feeds(binding)))
    }
    try:
        model = source.export(exporter, signature, False)
    except RuntimeError:  # TorchScript lacks an operator, or folds an empty tensor wrongly
        exporter, model = "dynamo", source.export("dynamo", signature, False)
    precision = forms.pick(model_type, form, (*PRECISIONS, None, None))
    for name in dict.fromkeys((None, precision)):
        if name is not None:
            model = PRECISIONS[name](model, signature.feeds(signature.sample))
        slack = 1 if name is None else _SLACK
        require_equal(model, source, signature, [signature.sample], slack)
        kind = f"{form}-{name or 'static'}-{exporter}"
        folder = out / model_type / kind
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(model, folder / "model.onnx")
        np.savez(folder / "truth.npz", allow_pickle=False, **truth)
        case = {
            "version": FORMAT_VERSION,
            "summary": f"{model_type} from transformers, exported at one size by {exporter}.",
            "kind": kind,
            "expect": "repair",
            "truth": "truth.npz",
            **request_of(signature),
            "bindings": signature.bindings,
            "beyond": signature.beyond,
            "slack": slack,
        }
        (folder / "case.json").write_text(json.dumps(case, indent=1) + "\n")
        yield kind
