"""Static decoder steps of one head, in the forms that exporters leave."""

from dataclasses import dataclass, replace

import numpy as np
from hypothesis import strategies as st

from tests.support import noise, parse

WIDTH, TABLE_ROWS = 8, 40
_FREQUENCIES = np.tile(10000.0 ** -(np.arange(WIDTH // 2) / (WIDTH // 2)), 2)

_POSITIONS = {
    "none": "placed = Identity(x)",
    "gathered": "rows = Gather(table, positions) placed = Add(x, rows)",
    "sliced": "rows = Slice(table, first, last) placed = Add(x, rows)",
    "indexed": "rows = GatherND(table, places) placed = Add(x, rows)",
    "angles": "rows = Cos(angles) placed = Mul(x, rows)",
    "cosines": "placed = Mul(x, cosines)",
}
_MASKS = {
    "folded": "masked = Add(scores, bias)",
    "compared": "seen = LessOrEqual(columns, queries) masked = Where(seen, scores, fill)",
    "window": "masked = Where(near, scores, fill)",
    "alibi": "masked = Add(scores, alibi)",
    "learned": "masked = Add(scores, learned)",
}
_WINDOW = 6


@dataclass(frozen=True)
class Step:
    positions: str = "none"
    mask: str = "folded"
    seq: int = 3
    past: int = 11
    is_seq_dynamic: bool = True

    def at(self, seq, past):
        """The same source, exported at other sizes."""
        return replace(self, seq=seq if self.is_seq_dynamic else self.seq, past=past)

    def request(self):
        seq = "seq" if self.is_seq_dynamic else self.seq
        return {"x": [1, seq, WIDTH], "cache": [1, "past", WIDTH]}

    def feeds(self):
        return {"x": noise(1, self.seq, WIDTH), "cache": noise(1, self.past, WIDTH, seed=1)}

    def model(self):
        text = f"""g (float[1,{self.seq},{WIDTH}] x, float[1,{self.past},{WIDTH}] cache)
            => (float[1,{self.seq},{WIDTH}] y, float[1,{self.past + self.seq},{WIDTH}] present) {{
            {_POSITIONS[self.positions]}
            present = Concat <axis = 1> (cache, placed)
            keys = Transpose <perm = [0, 2, 1]> (present)
            scores = MatMul(placed, keys)
            {_MASKS[self.mask]}
            weights = Softmax(masked)
            y = MatMul(weights, present)
        }}"""
        return parse(text, **{name: it for name, it in self._constants().items() if name in text})

    def _constants(self):
        total = self.past + self.seq
        positions, columns = np.arange(self.past, total), np.arange(total)
        behind = positions[:, None] - columns
        angles = np.outer(positions, _FREQUENCIES)[None]
        reals = {
            "table": noise(TABLE_ROWS, WIDTH, seed=2),
            "angles": angles,
            "cosines": np.cos(angles),
            "fill": np.array(-1e4),
            "bias": np.where(behind >= 0, 0, -1e4)[None],
            "alibi": np.where(behind >= 0, -0.25 * behind, -1e4)[None],
            "learned": np.where(behind >= 0, noise(TABLE_ROWS, seed=3)[behind], -1e4)[None],
        }
        return {name: array.astype(np.float32) for name, array in reals.items()} | {
            "positions": positions[None],
            "places": positions[None, :, None],
            "first": np.array([self.past]),
            "last": np.array([total]),
            "columns": columns[None, None],
            "queries": positions[None, :, None],
            "near": ((behind >= 0) & (behind < _WINDOW))[None],
        }


POSITIONS, MASKS = list(_POSITIONS), list(_MASKS)
STEPS = st.builds(
    Step,
    st.sampled_from(POSITIONS),
    st.sampled_from(["compared", "window"]),
    st.sampled_from([1, 2, 5]),
    st.sampled_from([7, 16]),
    st.booleans(),
)
