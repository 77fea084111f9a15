from onnx_mend import Diagnosis, Diagnostic, Grade, Severity
from onnx_mend.report.summary import MAX_GROUPS_OF_A_KIND, diagnosis_lines
from onnx_mend.report.text import printable


def mended(node, message, **fields):
    return Diagnostic(code="baked", severity=Severity.REPAIR, node=node, message=message, **fields)


def shown(diagnostics, verbose=False):
    lines = diagnosis_lines(Diagnosis(diagnostics), verbose)
    return ["".join(getattr(part, "text", part) for part in line) for line in lines][1:]


def test_the_layers_of_a_model_take_one_line():
    layers = [
        mended(
            f"/layer.{n}/Reshape", "shape[0]: 1 -> batch", grade=Grade.FORCED, forced_by=f"Add_{n}"
        )
        for n in range(24)
    ]
    assert shown(layers) == [
        "  [baked] /layer.0/Reshape: shape[0]: 1 -> batch, forced by Add_0 (and 23 like it)"
    ]
    assert len(shown(layers, verbose=True)) == 24


def test_different_answers_are_not_merged():
    assert len(shown([mended("a", "0 -> h//16"), mended("b", "0 -> h//32")] * 9)) == 2


def test_a_long_list_is_cut_but_hides_no_assumption():
    many = [mended(f"n{n}", f"{n} -> {n}*seq", grade=Grade.FORCED) for n in range(100)]
    lines = shown([*many, mended("last", "8 -> seq", grade=Grade.ASSUMED, rule="nearest-dim")])
    assert lines[MAX_GROUPS_OF_A_KIND:] == [
        "  ... and 94 more [baked]; --verbose lists all",
        "  [baked] last: 8 -> seq, assumed: nearest-dim",
    ]


def test_only_what_cannot_be_shown_is_escaped():
    assert printable("größe 图\x1b\r\u202e\udc80") == r"größe 图\x1b\r\u202e\udc80"
