"""Attention with T5's bias, in the forms that exporters leave."""

from dataclasses import dataclass, replace

import numpy as np

from tests.support import noise, parse

HEADS, WIDTH, BUCKETS, FARTHEST = 2, 4, 32, 128

_ONE_SIDED = "behind = Min(distances, zeros)  length = Neg(behind)"
_BUCKETS = """
    is_near = Less(length, exact)
    real = Cast <to = 1> (length)
    ratio = Div(real, real_exact)
    logarithm = Log(ratio)
    spread = Mul(logarithm, rate)
    whole = Cast <to = 7> (spread)
    wide = Add(whole, exact)
    capped = Min(wide, lasts)
    on_side = Where(is_near, length, capped)
    bucket = Add(sides, on_side)
    rows = Gather(learned, bucket)
    by_head = Transpose <perm = [2, 0, 1]> (rows)"""
_FORMS = {
    "nodes": "{} bias = Identity(by_head)",
    "square": "{} bias = Slice(by_head, start, end, rows_axis)",
    "folded": "",
}


@dataclass(frozen=True)
class Attention:
    """An encoder's if `past` is None, and otherwise a decoder step's."""

    seq: int
    past: int | None = None
    form: str = "nodes"

    def at(self, seq, past=None):
        return replace(self, seq=seq, past=past)

    def request(self, seq="seq"):
        cache = {} if self.past is None else {"cache": [1, HEADS, "past", WIDTH]}
        return {
            "x": [1, HEADS, seq, WIDTH],
            "padding": [1, f"past+{seq}" if cache else seq],
            **cache,
        }

    def feeds(self):
        cache = {} if self.past is None else {"cache": noise(1, HEADS, self.past, WIDTH, seed=1)}
        return {"x": noise(1, HEADS, self.seq, WIDTH), "padding": noise(1, self._keys), **cache}

    @property
    def _keys(self):
        return (self.past or 0) + self.seq

    def model(self):
        is_step = self.past is not None
        lookup = (_ONE_SIDED if is_step else "length = Abs(distances)") + _BUCKETS
        inputs = ", ".join(f"float{list(it.shape)} {name}" for name, it in self.feeds().items())
        text = f"""g ({inputs}) => (float[1,{HEADS},{self.seq},{WIDTH}] y) {{
            {_FORMS[self.form].format(lookup)}
            keys = {"Concat <axis = 2> (cache, x)" if is_step else "Identity(x)"}
            turned = Transpose <perm = [0, 1, 3, 2]> (keys)
            scores = MatMul(x, turned)
            biased = Add(scores, bias)
            padded = Add(biased, padding)
            {"seen = LessOrEqual(columns, queries)  masked = Where(seen, padded, fill)" * is_step}
            weights = Softmax({"masked" if is_step else "padded"})
            y = MatMul(weights, keys)
        }}"""
        used = {
            name: it
            for name, it in self._constants().items()
            if f"{name}," in text or f"{name})" in text
        }
        return parse(text, **{name: it for name, it in used.items() if f"{name} =" not in text})

    def _constants(self):
        columns = np.arange(self._keys)
        queries = columns[-self.seq :, None]
        distances = columns - (columns[:, None] if self.form == "square" else queries)
        side = BUCKETS // 2 if self.past is None else BUCKETS
        exact, sides = side // 2, (BUCKETS - side) * (distances > 0)
        # A hair more, so that no distance lies on the edge of a bucket.
        rate = np.float32(1.00001 * (side - exact) / np.log(FARTHEST / exact))
        length = abs(distances) if self.past is None else np.maximum(-distances, 0)
        wide = exact + (np.log(np.maximum(length, 1) / exact) * rate).astype(np.int64)
        buckets = sides + np.where(length < exact, length, np.minimum(wide, side - 1))
        learned = noise(BUCKETS, HEADS, seed=2)
        return {
            "distances": distances,
            "zeros": np.zeros_like(distances),
            "lasts": np.full_like(distances, side - 1),
            "sides": sides,
            "exact": np.array(exact),
            "real_exact": np.array(exact, np.float32),
            "rate": np.array(rate),
            "learned": learned,
            "bias": learned[buckets].transpose(2, 0, 1),
            "start": np.array([-self.seq]),
            "end": np.array([2**62]),
            "rows_axis": np.array([1]),
            "columns": columns[None],
            "queries": queries,
            "fill": np.array(-1e4, np.float32),
        }
