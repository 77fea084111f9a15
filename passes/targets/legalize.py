"""The one pass that closes a target's gaps, node by node."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import onnx_ir as ir

from onnx_mend.ir_utils.graph.nodes import all_nodes, bodies
from onnx_mend.ir_utils.rewriting.rewriter import CannotRewrite, Rewriter
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.targets.measured import ANY_OPERATOR
from onnx_mend.passes.targets.static_shapes import dynamic_inputs
from onnx_mend.passes.targets.target import Gap, LegalizeStep, Target, TargetPass
from onnx_mend.passes.targets.traits import operator_of


class Meeting(NamedTuple):
    """A node that falls into a gap."""

    node: ir.Node
    step: LegalizeStep
    gap: Gap
    problem: str
    obstacle: str | None = None
    """Why the gap's lowering declined the node."""


class Gaps:
    """The gaps of some steps, by operator."""

    def __init__(self, steps: Iterable[LegalizeStep]) -> None:
        self._rows: dict[str, list[tuple[LegalizeStep, Gap]]] = defaultdict(list)
        for step in steps:
            for gap in step.gaps:
                for operator in gap.operators.split():
                    self._rows[operator].append((step, gap))

    def met_by(self, node: ir.Node, analysis: ShapeAnalysis) -> Iterator[Meeting]:
        """Those that apply to the node, in order."""
        rows = self._rows[operator_of(node)] + self._rows[ANY_OPERATOR]
        for step, gap in () if node in analysis.malformed else rows:
            if form := gap.when is None or gap.when(node, analysis):
                yield Meeting(node, step, gap, gap.problem.format(op=node.op_type, form=form))


def legalize(analysis: ShapeAnalysis, gaps: Gaps) -> list[Meeting]:
    """Lowers the nodes that fall into a gap. Returns what it mended and what was declined."""
    rewriter, changed = _NotingRewriter(analysis.model, analysis), False
    meetings: list[Meeting] = []
    replaced: set[ir.Node] = set()
    for node in list(all_nodes(analysis.model.graph)):
        if node in replaced:
            continue
        if changed and any(rewriter.fact(value).rank is None for value in node.outputs):
            # A rewritten producer may tell more than the original.
            analysis.infer_node(node)
        if (meeting := _mend(node, gaps, rewriter)) is not None:
            meetings.append(meeting)
            changed |= meeting.obstacle is None
        if node.graph is None:
            replaced.update(inner for body in bodies(node) for inner in all_nodes(body))
    rewriter.finish()
    return meetings


def _mend(node: ir.Node, gaps: Gaps, rewriter: _NotingRewriter) -> Meeting | None:
    declined = None
    for meeting in gaps.met_by(node, rewriter.analysis):
        if meeting.gap.lowering is None:
            return declined or meeting._replace(obstacle="no rewrite is known")
        added = rewriter.added = []
        try:
            meeting.gap.lowering.apply(node, rewriter)
        except CannotRewrite as reason:
            declined = declined or meeting._replace(obstacle=str(reason))
            rewriter.release(value for new in added for value in new.outputs)
            continue
        for new in added:  # so that a later finding leads back to the user's node
            new.name = rewriter.unique_name(f"{node.name}/{new.op_type}")
        for new in added if meeting.step.revisits else ():
            if new.graph is not None:
                _mend(new, gaps, rewriter)
        return meeting
    return declined


class _NotingRewriter(Rewriter):
    added: list[ir.Node]

    def insert(self, node: ir.Node) -> ir.Node:
        self.added.append(node)
        return super().insert(node)


class Legalize(TargetPass):
    """Runs one step of a target."""

    name = "{}"
    step: ClassVar[LegalizeStep]

    @classmethod
    def of_step(cls, target: Target, step: LegalizeStep) -> type[Legalize]:
        """The pass that bears the step's name."""
        return cls.of(target, step=step, name=f"{target.name}-{step.name}", __doc__=step.summary)

    def steps(self) -> Sequence[LegalizeStep]:
        """What to run. A subclass with options may choose otherwise."""
        return [self.step]

    def run(self, model: ir.Model, context: PassContext) -> bool:
        if self.target.needs_static_shapes and dynamic_inputs(model):
            return False  # it is refused, and rewrites would hide which sizes it takes
        meetings = legalize(context.analysis(model), Gaps(self.steps()))
        mended = [it for it in meetings if it.obstacle is None]
        for it in mended:
            self.report_mended(context, it.step.code, it.problem, it.node.name)
        return bool(mended)
