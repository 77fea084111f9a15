"""The ways in which one model type is called. A hash of its name picks among the options."""

import inspect
import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import torch
import transformers
from architecture import MASK, TOKENS, Input, Signature
from torch import Tensor, nn
from torch_source import Keywords

_T = TypeVar("_T")

_ONES = replace(MASK, range=(1, 1), mask=False)
_STEPS = ((3, 2, 9), (2, 1, 7), (1, 3, 11))
_STEPS_BEYOND = ((1, 1, 30), (2, 9, 20))


def pick(model_type: str, question: str, options: Sequence[_T]) -> _T:
    return random.Random(f"{model_type} {question}").choice(options)


class Whole(Keywords):
    """Reads a whole sequence, and keeps no cache."""

    def __init__(self, model: nn.Module, names: Sequence[str]) -> None:
        options = {"use_cache": False} if "use_cache" in _parameters(model) else {}
        super().__init__(model, names, **options)


class Step(Keywords):
    """A decoder step: it takes past keys and values, and returns them extended."""

    def forward(self, *inputs: Tensor) -> Any:
        named = dict(zip(self.names, inputs))
        cache = transformers.DynamicCache()
        cache.update(named.pop("past_key"), named.pop("past_value"), 0)
        hidden = self.model(**named, past_key_values=cache, use_cache=True)[0]
        layer: Any = cache.layers[0]
        return hidden, layer.keys, layer.values


def whole(model_type: str, model: Any) -> tuple[nn.Module, Signature]:
    seq = pick(model_type, "seq", (12, 14, 16, 19, 24, 32))
    sizes = [{"seq": n} for n in (seq, seq - 1, 5, 9, seq + 9, 2 * seq + 9)]
    if model.main_input_name == "input_ids":
        inputs = {"input_ids": TOKENS, "attention_mask": _mask(model_type, model)}
    else:
        inputs, sizes = _sound(model)
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = replace(TOKENS, shape=("batch", "target"))
        sizes = [size | {"target": n} for size, n in zip(sizes, (10, 7, 9, 1, 17, 13))]
    inputs = {name: spec for name, spec in inputs.items() if spec is not None}
    batches = (pick(model_type, "batch", (1, 1, 2)), 3, 2, 1, 2, 1)
    bindings = [{"batch": batch} | size for batch, size in zip(batches, sizes)]
    return Whole(model, list(inputs)), Signature(inputs, bindings[:4], tuple(bindings[4:]))


def step(model_type: str, model: Any) -> tuple[nn.Module, Signature]:
    """A step of one token is asked for other caches only. It takes positions if it can."""
    seq, past = pick(model_type, "step", ((1, 15), (1, 23), (5, 15), (4, 12), (8, 16)))
    new = "seq" if seq > 1 else 1
    inputs = {
        "input_ids": replace(TOKENS, shape=("batch", new)),
        "attention_mask": replace(_ONES, shape=("batch", "total")),
    }
    if "position_ids" in _parameters(model) and (seq == 1 or pick(model_type, "positions", (0, 1))):
        inputs["position_ids"] = Input(("batch", new), "int64", (3, 40))
    cache = transformers.DynamicCache()
    with torch.no_grad():
        model(input_ids=torch.full((1, 3), 5), past_key_values=cache, use_cache=True)
    (layer,) = cache.layers
    for name, held in (("past_key", layer.keys), ("past_value", layer.values)):
        inputs[name] = Input(("batch", held.shape[1], "past", held.shape[3]))

    def binding(batch: int, count: int, before: int) -> dict[str, int]:
        count = count if seq > 1 else 1
        return {"batch": batch, "seq": count, "past": before, "total": before + count}

    bindings = [binding(*sizes) for sizes in ((1, seq, past), *_STEPS)]
    beyond = tuple(binding(*sizes) for sizes in _STEPS_BEYOND)
    return Step(model, list(inputs)), Signature(inputs, bindings, beyond)


def _mask(model_type: str, model: Any) -> Any:
    """Exporters disagree on a row that sees nothing, as a padded one in a short window does."""
    if "attention_mask" not in _parameters(model) or not pick(model_type, "mask", range(4)):
        return None
    windows = (getattr(model.config, name, 0) for name in ("sliding_window", "attention_window"))
    return _ONES if any(windows) else MASK


def _sound(model: Any) -> tuple[dict[str, Input], list[dict[str, int]]]:
    name, lengths = model.main_input_name, (400, 389, 203, 200, 800, 417)
    shape: tuple[int | str, ...] = ("batch", "time")
    if model.config.model_type == "whisper":
        frames = 2 * model.config.max_source_positions
        return {name: Input(("batch", 8, frames))}, [{} for _ in lengths]
    if name == "input_features":
        shape, lengths = ("batch", "time", 8), (44, 33, 25, 22, 88, 61)
    return {name: Input(shape)}, [{"time": n} for n in lengths]


def _parameters(model: nn.Module) -> Sequence[str]:
    return list(inspect.signature(model.forward).parameters)
