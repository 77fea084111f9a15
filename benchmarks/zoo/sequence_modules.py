"""Small sequence networks, each built around one idiom that bakes a size into an export."""

from dataclasses import replace

import torch
from architecture import TOKENS, VOCABULARY, Architecture, Input, sequences, text
from torch import Tensor, nn


class GruSeq2Seq(nn.Module):
    """Batch second, with dot-product attention from the decoder to the encoder."""

    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, 16)
        self.encoder, self.decoder = nn.GRU(16, 8, bidirectional=True), nn.GRU(16, 16)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        memory, state = self.encoder(self.embed(source))
        state = state.transpose(0, 1).reshape(1, source.shape[1], 16)
        steps, _ = self.decoder(self.embed(target), state)
        weights = torch.bmm(steps.transpose(0, 1), memory.permute(1, 2, 0)).softmax(-1)
        return torch.cat((steps, torch.bmm(weights, memory.transpose(0, 1)).transpose(0, 1)), 2)


class TemporalConv(nn.Module):
    """Causal convolutions: padded on both sides, then cut back to the input's length."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Conv1d(8, 8, 3, padding=2 * d, dilation=d) for d in (1, 2))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = x + self.layers[0](x)[:, :, :-2].relu()
        x = x + self.layers[1](x)[:, :, : x.shape[2]].relu()
        return x, x[:, :, -1]


class MeanPooling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.positions = nn.Embedding(VOCABULARY, 16), nn.Embedding(64, 16)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = (self.embed(ids) + self.positions(torch.arange(ids.shape[1]))).tanh()
        weights = mask.unsqueeze(-1).expand(x.shape).float()
        return nn.functional.normalize((x * weights).sum(1) / weights.sum(1).clamp(min=1e-9))


class CausalDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed, self.positions = nn.Embedding(VOCABULARY, 16), nn.Parameter(torch.empty(64, 16))
        layer = nn.TransformerDecoderLayer(16, 2, 32, batch_first=True)
        self.decoder = nn.TransformerDecoder(layer, 1)

    def forward(self, ids: Tensor, memory: Tensor) -> Tensor:
        seq = ids.shape[1]
        mask = torch.full((seq, seq), float("-inf")).triu(1)
        x = self.embed(ids) + self.positions[:seq]
        hidden: Tensor = self.decoder(x, memory, tgt_mask=mask, tgt_is_causal=False)
        return hidden


class GatedRecurrence(nn.Module):
    """Meant to be scripted: the steps become a Loop, and the test of the values an If."""

    def __init__(self) -> None:
        super().__init__()
        self.cell = nn.Linear(16, 8)

    def forward(self, x: Tensor) -> Tensor:
        batch, steps = x.size(0), x.size(1)
        state = torch.zeros(batch, 8)
        for step in range(steps):
            state = self.cell(torch.cat((x[:, step], state), 1)).tanh()
        if bool(state.sum() > 0):
            x = x + state.unsqueeze(1).expand(batch, steps, 8)
        else:
            x = (x.reshape(batch * steps, 8) * 2).reshape(batch, steps, 8) - state.unsqueeze(1)
        return x


BATCH_SECOND = {
    "source": replace(TOKENS, shape=("seq", "batch")),
    "target": replace(TOKENS, shape=("steps", "batch")),
}
WITH_MEMORY = {"input_ids": TOKENS, "memory": Input(("batch", "frames", 16))}

SEQUENCE_MODULES: list[Architecture[nn.Module]] = [
    Architecture("tcn", TemporalConv, sequences({"signal": Input(("batch", 8, "seq"))}, 1, seq=8)),
    Architecture("gru-seq2seq", GruSeq2Seq, sequences(BATCH_SECOND, 1, seq=16, steps=8)),
    Architecture("torch-decoder", CausalDecoder, sequences(WITH_MEMORY, 2, seq=8, frames=11)),
    Architecture("mean-pooling", MeanPooling, text(1, 16)),
    Architecture(
        "scripted-loop",
        lambda: torch.jit.script(GatedRecurrence()),
        sequences({"frames": Input(("batch", "seq", 8))}, 2, seq=8),
    ),
]
