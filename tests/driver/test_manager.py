import onnx_ir as ir
import pytest
from onnx_ir.passes.common import RemoveUnusedNodesPass

import onnx_mend
from onnx_mend import PassError, PassManager, Severity, UsageError, parse_pipeline, run_passes
from onnx_mend.passes.hooks import PrintIR, VerifyEach
from tests.driver.samples import Calls, Swap, healthy, reporting
from tests.support import noise, op_types, parse, run


def repeated_swap(rounds):
    return run_passes(healthy(), parse_pipeline(f"repeat{{max={rounds}}}(swap)", [Swap]))


def test_passes_run_in_order():
    result = run_passes(healthy(), [Swap("Neg", "Abs"), Swap("Abs", "Exp")])
    assert op_types(result.model) == ["Exp", "Neg", "Relu"]
    assert result.pipeline == "swap,swap{old=Abs,new=Exp}"


def test_repeat_stops_when_stable():
    result = repeated_swap(9)
    assert op_types(result.model) == ["Abs", "Abs", "Relu"]
    timing = result.timings[-1]
    assert (timing.name, timing.runs, timing.changes) == ("swap", 3, 2)
    assert result.statistics == {"swapped": 2}
    assert result.diagnostics == []


def test_repeat_goes_round_again_for_an_earlier_pass():
    pipeline = parse_pipeline("repeat(swap{old=Abs,new=Exp},swap)", [Swap])
    assert op_types(run_passes(healthy(), pipeline).model) == ["Exp", "Exp", "Relu"]


def test_repeat_says_when_it_hits_its_bound():
    result = repeated_swap(1)
    assert op_types(result.model) == ["Abs", "Neg", "Relu"]
    assert [(d.code, d.severity) for d in result.diagnostics] == [("repeat-bound", "warning")]


class PreservingSwap(Swap):
    preserves_analysis = True


@pytest.mark.parametrize(
    ("between", "is_kept"),
    [
        (Swap(), False),
        (Swap("Absent"), True),
        (PreservingSwap(), True),
        (RemoveUnusedNodesPass(), False),
    ],
)
def test_the_analysis_is_cached_until_an_edit(between, is_kept):
    seen = []
    look = Calls(lambda model, context: seen.append(context.analysis(model)))
    run_passes(healthy(), [look, between, look])
    assert (seen[0] is seen[1]) == is_kept


@pytest.mark.parametrize("apply", [run_passes, lambda model, passes: PassManager(passes)(model)])
def test_a_failing_pass_is_named_and_the_callers_model_is_unchanged(apply):
    model = healthy()
    with pytest.raises(PassError, match="pass calls failed: ZeroDivisionError") as caught:
        apply(model, [Swap(), Calls(lambda model, context: 1 / 0)])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert op_types(model) == ["Neg", "Neg", "Relu"]


def test_a_usage_error_passes_through():
    def complain(model, context):
        raise UsageError("no such input")

    with pytest.raises(UsageError, match=r"^no such input$"):
        run_passes(healthy(), Calls(complain))


def test_preconditions_are_checked():
    class Fussy(Swap):
        def requires(self, model):
            raise ir.passes.PreconditionError("too small")

    with pytest.raises(PassError, match="too small"):
        run_passes(healthy(), Fussy())


def test_any_onnx_ir_pass_runs_here_and_ours_run_there():
    class Copy(ir.passes.FunctionalPass):
        def call(self, model):
            return ir.passes.PassResult(model.clone(), False)

    model = parse("g (float[n] x) => (float[n] y) { dead = Exp(x) y = Neg(x) }")
    manager = PassManager([Copy(), RemoveUnusedNodesPass(), Swap()])
    assert str(manager.pipeline) == "Copy,RemoveUnusedNodesPass,swap"
    result = ir.passes.Sequential(manager, Swap("Abs", "Sin"))(model)
    assert (op_types(result.model), result.modified) == (["Sin"], True)


def test_a_fault_is_not_lost_in_a_foreign_pipeline():
    manager = PassManager(reporting(code="c", severity=Severity.ERROR, message="still broken"))
    with pytest.raises(PassError, match="still broken"):
        manager(healthy())


def test_rewrite_rules_see_true_annotations():
    from onnxscript import rewriter

    def is_no_op(context, x, **_):
        return x.shape is not None and x.shape[0] == 1

    rule = rewriter.RewriteRule(
        lambda op, x: op.ReduceMax(x, _allow_other_inputs=True),
        lambda op, x: op.Identity(x),
        is_no_op,
    )
    model = parse(
        """g (float[n] a, float[1] b) => (float[1] y, float[1] z) <float[1] falsely_one> {
            falsely_one = Neg(a)
            truly_one = Neg(b)
            y = ReduceMax(falsely_one)
            z = ReduceMax(truly_one)
        }"""
    )
    result = run_passes(model, rewriter.RewriteRuleSet([rule]))
    assert op_types(result.model) == ["Neg", "Neg", "ReduceMax", "Identity"]
    assert run(result.model, a=noise(5), b=noise(1)) == [-noise(5).min(), -noise(1)]


@pytest.mark.parametrize(("passes", "message"), [(Swap, r"needs Swap\(\)"), (3, "not of int")])
def test_what_is_no_pass_is_refused(passes, message):
    with pytest.raises(UsageError, match=message):
        run_passes(healthy(), passes)


def test_hooks_nest_around_each_pass():
    events = []

    class Trace(onnx_mend.Hook):
        def before_pass(self, name, model, context):
            events.append(("before", self))

        def after_pass(self, name, result, context):
            events.append(("after", self))

    outer, inner = Trace(), Trace()
    run_passes(healthy(), Swap(), hooks=[outer, inner])
    assert events == [("before", outer), ("before", inner), ("after", inner), ("after", outer)]


def test_ir_is_printed_after_the_chosen_pass():
    dumps = []
    run_passes(healthy(), [Swap(), "annotate"], hooks=[PrintIR({"swap"}, dumps.append)])
    (dump,) = dumps
    assert dump.startswith("// IR after swap\n")
    assert "Abs" in dump


def unsort(model, context):
    model.graph[-1].append(model.graph[0])
    return True


@pytest.mark.parametrize(
    ("culprit", "message"),
    [(Calls(unsort), "calls failed.*reads 'a' before it"), (Swap(new="Add"), "swap failed.*Add")],
)
def test_verify_each_names_the_pass_that_broke_the_model(culprit, message):
    with pytest.raises(PassError, match=message):
        run_passes(healthy(), ["annotate", culprit], hooks=[VerifyEach()])


def test_verify_each_does_not_blame_a_pass_for_the_input():
    model = parse("g (float[n] x) => (float[n] y) { a = Neg(x) y = Relu<odd=1>(a) }")
    assert op_types(run_passes(model, Swap(), hooks=[VerifyEach()]).model) == ["Abs", "Relu"]
