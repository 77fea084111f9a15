"""Properties of the whole pipeline over generated graphs, judged by onnxruntime."""

import onnx
import onnx_ir as ir
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

import onnx_mend
from onnx_mend.passes import repair as stage
from onnx_mend.passes.sizes.operators import OPERATORS
from onnx_mend.passes.sizes.origins import layout
from tests.graph_steps import STEPS
from tests.repair.freezing import frozen
from tests.repair.support import repaired
from tests.strategies import dynamic_graphs, seeded
from tests.support import assert_same_results, parse

# These steps leave no trace of a size in some frozen graphs: a folded If, a no-op Expand.
TRACELESS = {"branch", "loop", "first_half", "expand", "pad"}
# These leave a literal with two readings at some samples: `x[:3]` of 4 may be `x[:-1]`.
AMBIGUOUS = {"cut", "tile", "merge_axes"}
DETERMINED = [step for step in STEPS if step not in TRACELESS | AMBIGUOUS]
IMAGES = [("batch", 2, "height", "width"), (1, 3, "height", "width")]


def samples(graph):
    """Sizes that are full of coincidences with each other and with the static dims."""
    sizes = {
        name: st.sampled_from([2, 3] if name == "batch" else [4, 6, 7, 8])
        for name in graph.dim_names
    }
    return st.fixed_dictionaries(sizes)


def serialised(result):
    return ir.to_proto(result.model).SerializeToString()


@pytest.mark.parametrize("name", [kind.name for kind in stage.PASSES])
@seeded(12)
@given(dynamic_graphs(), st.data())
def test_each_pass_keeps_a_healthy_graphs_results_and_dims(name, graph, data):
    model = onnx_mend.run_passes(graph.proto, name).model
    assert [str(v.shape) for v in model.graph.inputs] == [
        str(v.shape) for v in graph.model().graph.inputs
    ]
    assert_same_results(model, graph.proto, **graph.feeds(data.draw(graph.sizes())))


@seeded(40)
@given(dynamic_graphs(), st.data())
def test_the_pipeline_finds_no_fault_and_is_deterministic_and_idempotent(graph, data):
    once = repaired(graph.proto)
    assert not once.diagnostics
    assert_same_results(once.model, graph.proto, **graph.feeds(data.draw(graph.sizes())))
    assert serialised(repaired(graph.proto)) == serialised(once)
    assert serialised(repaired(once.model)) == serialised(once)


@seeded(30)
@given(dynamic_graphs(4, ["resize", "window", "activation", "combine"], IMAGES), st.data())
def test_a_zeroed_resize_gives_the_originals_results(graph, data):
    model = graph.model()
    resizes = [node for node in model.graph if node.op_type == "Resize" and len(node.inputs) == 4]
    assume(resizes)
    zeros = ir.node("Constant", [], {"value_ints": [0, 0, 0, 0]}, name="zeros")
    model.graph[0].prepend(zeros)
    for node in resizes:
        node.replace_input_with(3, zeros.outputs[0])
    assert_same_results(repaired(model).model, graph.proto, **graph.feeds(data.draw(graph.sizes())))


def check_round_trip(graph, data, **options):
    """Freezes, restores, and requires the original's results or a refusal. True if restored."""
    static = frozen(graph.proto, data.draw(samples(graph)))
    try:
        result = repaired(static, graph.input_shapes, **options)
    except onnx_mend.RepairError:
        return False
    sizes = data.draw(graph.sizes(max_size=9))
    if all(limit.holds(sizes) for limit in result.limits):
        assert_same_results(result.model, graph.proto, **graph.feeds(sizes))
    return True


def test_a_frozen_graph_is_restored_or_refused():
    restored = []

    @seeded(150)
    @given(dynamic_graphs(5, DETERMINED), st.data())
    def round_trip(graph, data):
        restored.append(check_round_trip(graph, data))

    round_trip()
    assert sum(restored) > 0.8 * len(restored), (
        "refusing is allowed, and refusing everything is not"
    )


@pytest.mark.parametrize("strict", [False, True])
def test_what_is_accepted_is_right_even_where_literals_are_ambiguous(strict):
    restored = []

    @seeded(100)
    @given(dynamic_graphs(4, sorted(AMBIGUOUS | {"transpose", "combine"})), st.data())
    def round_trip(graph, data):
        restored.append(check_round_trip(graph, data, strict=strict))

    round_trip()
    assert 0.5 * len(restored) < sum(restored) < len(restored)


def test_a_crash_in_a_site_is_blamed_on_the_pass(monkeypatch):
    monkeypatch.setitem(OPERATORS.sites, "Tile", lambda walk, op: {}["planted"])
    model = parse("g (float[6] x) => (float[12] y) { y = Tile(x, twice) }", twice=[2])
    with pytest.raises(onnx_mend.PassError, match=r"restore-sizes.*planted"):
        repaired(model, {"x": ["n"]})


def test_the_round_trip_catches_a_solver_that_forgets_memory_order(monkeypatch):
    merge = layout.merge
    monkeypatch.setattr(layout, "merge", lambda axes: merge(reversed(list(axes))))

    @settings(seeded(300), phases=[Phase.generate])
    @given(dynamic_graphs(2, ["flatten_and_restore"], IMAGES), st.data())
    def round_trip(graph, data):
        static = frozen(graph.proto, {"batch": 1, "height": 4, "width": 4})
        onnx.checker.check_model(static)
        result = repaired(static, graph.input_shapes, force=True)
        assert_same_results(result.model, graph.proto, **graph.feeds(data.draw(graph.sizes())))

    with pytest.raises(Exception, match=r"Not equal|ONNXRuntimeError"):
        round_trip()
