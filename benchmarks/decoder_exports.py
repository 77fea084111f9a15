"""Exports trained decoders as static steps for decoder_step.py, and records PyTorch's tokens."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import Tensor

STEPS = 60
QUESTION = "Explain in a few sentences why the sky is blue by day and red at sunset."
STORY = (
    "The old lighthouse stood at the end of the harbour, and every evening the keeper climbed the "
    "stairs to light the lamp. One night in winter a storm came from the north, and a small boat "
    "lost its way among the rocks. The keeper rang the bell until the morning, and the fishermen "
    "came home safely to their families."
)
# The story in the phonemes that the voice reads.
PHONEMES = (
    "ðɪ ˈoʊld lˈaɪthaʊs stˈʊd æt ðɪ ˈɛnd ʌvðə hˈɑːɹbɚ, ænd ˈɛvɹi ˈiːvnɪŋ ðə kˈiːpɚ klˈaɪmd ðə "  # noqa: RUF001
    "stˈɛɹz tə lˈaɪt ðə lˈæmp. wˈʌn nˈaɪt ɪn wˈɪntɚ ɐ stˈɔːɹm kˈeɪm fɹʌmðə nˈɔːɹθ, ænd ɐ smˈɔːl "  # noqa: RUF001
    "bˈoʊt lˈɔst ɪts wˈeɪ ɐmˌʌŋ ðə ɹˈɑːks. ðə kˈiːpɚ ɹˈæŋ ðə bˈɛl ʌntˈɪl ðə mˈɔːɹnɪŋ, ænd ðə "  # noqa: RUF001
    "fˈɪʃɚmɛn kˈeɪm hˈoʊm sˈeɪfli tə ðɛɹ fˈæmɪliz."  # noqa: RUF001
)
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


class Step(torch.nn.Module):
    """A step with a flat list of inputs, which are named as Optimum names them."""

    def __init__(self, model: Any, names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: Tensor) -> Any:
        named = dict(zip(self.names, inputs))
        own, cross = (self._cache(named, part) for part in ("decoder", "encoder"))
        if cross.layers:
            keys = cross.layers[0].keys
            states = torch.zeros(keys.shape[0], keys.shape[2], self.model.config.d_model)
            result = self.model(
                decoder_input_ids=named["input_ids"],
                attention_mask=named.get("encoder_attention_mask"),
                encoder_outputs=(states,),
                past_key_values=transformers.EncoderDecoderCache(own, cross),
            )
        else:
            result = self.model(**named, past_key_values=own)
        return result.logits, *flat(own, "decoder").values()

    @staticmethod
    def _cache(named: dict[str, Tensor], part: str) -> Any:
        cache: Any = transformers.DynamicCache()
        held = [named.pop(name) for name in list(named) if f".{part}." in name]
        for layer, (keys, values) in enumerate(zip(held[::2], held[1::2])):
            cache.update(keys, values, layer)
        return cache


class Encoder(torch.nn.Module):
    """T5's encoder, up to the keys and values that its decoder attends to."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, ids: Tensor, mask: Tensor) -> Any:
        states, config = self.model.encoder(ids, mask)[0], self.model.config
        layers = (block.layer[1].EncDecAttention for block in self.model.decoder.block)
        projected = (project(states) for it in layers for project in (it.k, it.v))
        return tuple(it.unflatten(2, (config.num_heads, -1)).transpose(1, 2) for it in projected)


def flat(cache: Any, part: str) -> dict[str, Tensor]:
    return {
        f"past_key_values.{index}.{part}.{kind}": held
        for index, layer in enumerate(cache.layers)
        for kind, held in (("key", layer.keys), ("value", layer.values))
    }


def record(out: Path, model: Any, tokenizer: Any, prompt: list[int], **given: Any) -> Any:
    """Saves the greedy tokens with their logits, and returns the cache that they leave."""
    name = "decoder_input_ids" if model.config.is_encoder_decoder else "input_ids"
    cache, new, logits = None, prompt, []
    for _ in range(STEPS):
        result = model(**{name: torch.tensor([new])}, past_key_values=cache, **given)
        logits.append(result.logits[0, -1].numpy())
        cache, new = result.past_key_values, [int(logits[-1].argmax())]
    np.savez(out / "truth.npz", prompt=prompt, logits=logits)
    print(f"{out.name}: {tokenizer.decode(np.argmax(logits, 1))!r}")
    return cache


def export(module: Any, inputs: dict[str, Tensor], outputs: Sequence[str], path: Path) -> None:
    names = {"input_names": list(inputs), "output_names": list(outputs)}
    settings: dict[str, Any] = {"opset_version": 17, "dynamo": False, **names}
    torch.onnx.export(module.eval(), tuple(inputs.values()), path, **settings)


def export_step(out: Path, model: Any, cache: Any, past: int, **inputs: Tensor) -> None:
    own = {name: held[:, :, :past] for name, held in flat(cache, "decoder").items()}
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in own)]
    inputs |= own
    export(Step(model, list(inputs)), inputs, outputs, out / "float32.onnx")


def ones(length: int) -> Tensor:
    return torch.ones(1, length, dtype=torch.int64)


def load(kind: Any, name: str) -> tuple[Any, Any]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    return kind.from_pretrained(name, dtype=torch.float32), tokenizer


def smollm2(out: Path) -> None:
    model, tokenizer = load(
        transformers.AutoModelForCausalLM, "HuggingFaceTB/SmolLM2-135M-Instruct"
    )
    chat = [{"role": "user", "content": QUESTION}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    cache, positions = record(out, model, tokenizer, prompt), torch.arange(12, 16)[None]
    export_step(
        out, model, cache, 12, input_ids=ones(4), attention_mask=ones(16), position_ids=positions
    )
    half = OnnxModel(onnx.load(out / "float32.onnx"))
    # The squares in this model's norms overflow float16.
    norms = [node.name for node in half.nodes() if "norm/" in node.name]
    half.convert_float_to_float16(False, keep_io_types=True, node_block_list=norms)
    half.topological_sort()
    onnx.save(half.model, out / "float16.onnx")


def distilgpt2(out: Path) -> None:
    model, tokenizer = load(transformers.AutoModelForCausalLM, "distilbert/distilgpt2")
    cache = record(out, model, tokenizer, tokenizer.encode(STORY[: STORY.index(" lost")]))
    export_step(out, model, cache, 8, input_ids=ones(1), attention_mask=ones(9))


def t5_small(out: Path) -> None:
    model, tokenizer = load(transformers.AutoModelForSeq2SeqLM, "google-t5/t5-small")
    text = tokenizer(f"translate English to German: {STORY}", return_tensors="pt")
    prompt = [model.config.decoder_start_token_id, *tokenizer.encode("Der alte Leuchtturm")[:-1]]
    cache = record(out, model, tokenizer, prompt, encoder_outputs=model.encoder(**text))
    cross = flat(cache.cross_attention_cache, "encoder")
    short = {name: held[:, :, :16] for name, held in cross.items()}
    inputs = {"input_ids": ones(1), "encoder_attention_mask": ones(16), **short}
    export_step(out, model, cache.self_attention_cache, 8, **inputs)
    inputs = {"text": ones(16), "encoder_attention_mask": ones(16)}
    export(Encoder(model), inputs, list(cross), out / "encoder.onnx")
    np.savez(out / "given.npz", text=text.input_ids, encoder_attention_mask=text.attention_mask)


def whisper_tiny(out: Path) -> None:
    name = "openai/whisper-tiny"
    model, tokenizer = load(transformers.AutoModelForSpeechSeq2Seq, name)
    extractor: Any = transformers.WhisperFeatureExtractor.from_pretrained(name)
    rate = extractor.sampling_rate
    sound = extractor(speech(rate), sampling_rate=rate, return_tensors="pt").input_features
    start = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
    prompt = tokenizer.encode(start, add_special_tokens=False)
    cache = record(out, model, tokenizer, prompt, encoder_outputs=model.model.encoder(sound))
    cross: dict[str, Any] = flat(cache.cross_attention_cache, "encoder")
    export_step(out, model, cache.self_attention_cache, 4, input_ids=ones(1), **cross)
    np.savez(out / "given.npz", **cross)


def speech(rate: int) -> Any:
    """The story as a Piper voice reads it, with its noise switched off."""
    voice, settings = (hf_hub_download("rhasspy/piper-voices", VOICE + it) for it in ("", ".json"))
    config = json.loads(Path(settings).read_text(encoding="utf-8"))
    ids = [config["phoneme_id_map"][sign][0] for sign in f"^_{'_'.join(PHONEMES)}_$"]
    feeds = {"input": [ids], "input_lengths": [len(ids)], "scales": np.array([0, 1, 0], "f")}
    sound = ort.InferenceSession(voice).run(None, feeds)[0].ravel()
    moments = np.arange(0, len(sound), config["audio"]["sample_rate"] / rate)
    return np.interp(moments, np.arange(len(sound)), sound)


EXPORTS = {
    "smollm2": smollm2,
    "distilgpt2": distilgpt2,
    "t5-small": t5_small,
    "whisper-tiny": whisper_tiny,
}


def export_all(out: Path, models: Sequence[str]) -> None:
    for name in models:
        (out / name).mkdir(parents=True, exist_ok=True)
        with torch.no_grad():
            EXPORTS[name](out / name)
