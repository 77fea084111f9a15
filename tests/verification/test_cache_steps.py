"""A decoder with a cache must give the same for a prompt as for its tokens one by one."""

import numpy as np

from tests.support import noise, parse
from tests.verification.models import failed, ints, verdicts

CAUSAL = """rows = Range(past, total, one) columns = Range(zero, total, one)
            column = Unsqueeze(rows, second) seen = LessOrEqual(columns, column)
            masked = Where(seen, scores, lowest)"""
UNMASKED = "masked = Identity(scores)"


def decoder(batch, seq, past, total, masking):
    return parse(
        f"""g (int64[{batch}, {seq}] ids, int64[{batch}, {total}] attention_mask,
               float[{batch}, {past}, 4] past_key)
            => (float[?, ?, ?] y, float[?, ?, ?] present_key) {{
            states = Gather(vocabulary, ids)
            present_key = Concat<axis=1>(past_key, states)
            before = Shape(past_key) past = Gather(before, one)
            after = Shape(present_key) total = Gather(after, one)
            keys = Transpose<perm=[0, 2, 1]>(present_key)
            scores = MatMul(states, keys)
            {masking}
            wide = Unsqueeze(attention_mask, second) live = Cast<to=9>(wide)
            padded = Where(live, masked, lowest)
            weights = Softmax(padded)
            y = MatMul(weights, present_key)
        }}""",
        vocabulary=noise(30, 4),
        zero=np.int64(0),
        one=np.int64(1),
        second=ints(1),
        lowest=np.float32(-1e9),
    )


def dynamic(masking):
    return decoder("batch", "seq", "past", "total", masking)


def test_a_causal_decoder_passes():
    results = verdicts(decoder(1, 1, 6, 7, UNMASKED), dynamic(CAUSAL))
    assert not failed(results)
    assert results["cache-steps"].status == "passed"
    assert "attention_mask runs along total" in results["padding"].detail


def test_a_decoder_that_lost_its_mask_at_one_token_fails_this_check_alone():
    results = verdicts(decoder(1, 1, 6, 7, UNMASKED), dynamic(UNMASKED))
    assert failed(results) == ["cache-steps"]


def test_a_chunk_whose_tokens_see_each_other_in_the_original_too_is_no_fault():
    for original in (decoder(1, 4, 6, 10, UNMASKED), dynamic(UNMASKED)):
        results = verdicts(original, dynamic(UNMASKED))
        assert not failed(results)
        assert "not judged: y" in results["cache-steps"].detail


def test_a_decoder_for_one_token_at_a_time_has_no_prompt():
    model = decoder("batch", 1, "past", "total", UNMASKED)
    assert "1 new tokens at a time" in verdicts(model, model)["cache-steps"].detail


def test_the_first_step_with_an_empty_cache_is_compared():
    late = CAUSAL.replace("Range(past, total, one)", "Range(start, end, one)")
    late = f"start = Max(past, one) skew = Sub(start, past) end = Add(total, skew) {late}"
    assert verdicts(dynamic(CAUSAL), dynamic(late))["equals-original"].sizes["past"] == 0
