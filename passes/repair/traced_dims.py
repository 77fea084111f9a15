"""Limits and assumptions for the dims that were dynamic at export, and that no repair restores."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.graph.stored_limits import stored_limits
from onnx_mend.ir_utils.rewriting.limit_guard import guard_limits, unguarded
from onnx_mend.ir_utils.rewriting.rewriter import Rewriter
from onnx_mend.passes.base import PassContext
from onnx_mend.passes.request import assume_flag, sample_flags
from onnx_mend.passes.rules.caution import Weight
from onnx_mend.passes.rules.dynamic_exports import (
    BLANK_ROWS,
    FIRST_STEPS,
    FIXED_COUNT,
    FIXED_MASK,
    POURED_ROWS,
    STATIC_OUTPUT,
)
from onnx_mend.passes.rules.padding import ROUNDED_OUTPUT
from onnx_mend.passes.rules.rule import Rule
from onnx_mend.passes.rules.sizes import (
    FIXED_KERNEL,
    FLOORED_QUOTIENT,
    TRUNCATED_QUOTIENT,
    WHOLE_MAP,
)
from onnx_mend.passes.sizes.engine.limits import merge_limits
from onnx_mend.passes.sizes.evidence.declared_outputs import (
    pinched_outputs,
    poured_outputs,
    short_outputs,
)
from onnx_mend.passes.sizes.evidence.requirements import required_limits
from onnx_mend.passes.sizes.evidence.traced_loops import unrolled_loops
from onnx_mend.passes.sizes.evidence.traced_pools import one_cell_pools
from onnx_mend.passes.sizes.evidence.traced_runs import baked_counts, baked_masks, filled_rows
from onnx_mend.passes.sizes.evidence.truncation import exact_divisions
from onnx_mend.passes.sizes.evidence.user import node_named

_SHORT = "it crops an output to its declared length, and nothing pads a shorter one"
_BLANK = "it cuts a table to length, and most of the table's rows are 0"


class TracedDims:
    """Reads what a tracer has left in a graph. The dims in `frozen` were static at export."""

    def __init__(self, model: ir.Model, context: PassContext, frozen: Collection[str]) -> None:
        self._model, self._context, self._frozen = model, context, frozen

    def settle(self) -> bool:
        """Reports what is assumed, states the limits, and says whether a guard was added."""
        self._assume_first_steps()
        self._assume_fixed_counts()
        self._assume_fixed_kernels()
        self._assume_fixed_masks()
        self._assume_poured_rows()
        self._assume_static_outputs()
        analysis = self._context.analysis(self._model)
        limits = [
            *self._quotient_limits(),
            *self._unless_assumed(short_outputs(analysis), ROUNDED_OUTPUT, "short-output", _SHORT),
            *self._unless_assumed(filled_rows(analysis), BLANK_ROWS, "folded-tensor", _BLANK),
        ]
        self._context.limits += merge_limits([*self._required_limits(), *limits], {})
        if limits:
            rewriter = Rewriter(self._model, analysis)
            guard_limits(rewriter, limits)
            rewriter.finish()
        return bool(limits)

    def _is_open(self, node: str | None, rule: Rule) -> bool:
        """Whether the rule's common rival counts at this node."""
        request = self._context.request
        return request.least_weight(node) <= Weight.COMMON and not request.assumes(rule.id, node)

    def _assume_first_steps(self) -> None:
        for node, length, end in unrolled_loops(self._context.analysis(self._model)):
            if dims.symbols_of(length).isdisjoint(self._frozen):
                message = f"it is the last of the cuts that read {length} in steps, up to {end}"
                self._context.report_assumed("baked-slice", node.name, message, FIRST_STEPS)

    def _assume_fixed_counts(self) -> None:
        for split, count, selector in baked_counts(self._context.analysis(self._model)):
            message = f"it takes exactly {count} of the things that {selector.name} selects"
            self._context.report_assumed("baked-count", split.name, message, FIXED_COUNT)

    def _assume_fixed_kernels(self) -> None:
        for node, lengths in one_cell_pools(self._context.analysis(self._model)):
            if (names := dims.symbols_of(*lengths)).isdisjoint(self._context.restored.sample):
                flags = f"{sample_flags(names)} {assume_flag(WHOLE_MAP.id)}"
                message = (
                    f"it must give one cell, and has a fixed kernel (to pool all, give {flags})"
                )
                self._context.report_assumed("baked-pool", node.name, message, FIXED_KERNEL)

    def _assume_poured_rows(self) -> None:
        for output, rows, node in poured_outputs(self._context.analysis(self._model)):
            if (names := dims.symbols_of(rows)).isdisjoint(self._frozen):
                message = (
                    f"it gives {output.name} {rows} rows, and that is declared {output.shape} "
                    f"(to restore its sizes, give {sample_flags(names)})"
                )
                self._context.report_assumed("baked-reshape", node.name, message, POURED_ROWS)

    def _assume_fixed_masks(self) -> None:
        for node, count, windows in baked_masks(self._context.analysis(self._model)):
            message = (
                f"it has masks for {count} windows, and there are {windows} (to rebuild them, fix "
                "the export's size with --input-shape, and repair that result)"
            )
            self._context.report_assumed("folded-tensor", node.name, message, FIXED_MASK)

    def _assume_static_outputs(self) -> None:
        analysis = self._context.analysis(self._model)
        for output, axis, node in pinched_outputs(analysis):
            shape, before = (analysis.fact(it).shape or () for it in (output, node.inputs[0]))
            if dims.symbols_of(before[axis]).isdisjoint(self._frozen):
                code = "baked-pad" if node.op_type == "Pad" else "baked-resize"
                message = (
                    f"it holds axis {axis} of {output.name} at {shape[axis]}, which is declared "
                    f"{output.shape} (--output-shape says what it is to be)"
                )
                self._context.report_assumed(code, node.name, message, STATIC_OUTPUT)

    def _required_limits(self) -> list[Limit]:
        """The graph's own nodes fail outside these, so they need no guard."""
        earlier = (*stored_limits(self._model), *self._context.limits)
        stated = {(limit.symbols, limit.relation) for limit in earlier}
        found = self._unsolved(required_limits(self._context.analysis(self._model)))
        return [it for it in found if (it.symbols, it.relation) not in stated]

    def _quotient_limits(self) -> list[Limit]:
        """`-(-n // 2)` is wrong at odd sizes."""
        found = self._unsolved(exact_divisions(self._context.analysis(self._model)))
        limits = [it for it in found if self._is_open(it.node, TRUNCATED_QUOTIENT)]
        for limit in (limits := unguarded(self._model.graph, limits)):
            flags = f"{sample_flags(limit.symbols)} {assume_flag(FLOORED_QUOTIENT.id)}"
            message = (
                "it rounds a negative size up, unlike Python's `//`, and now fails where they "
                f"differ; to round down, give {flags}"
            )
            self._report("truncated-division", limit, message)
        return limits

    def _unless_assumed(
        self, found: Iterable[Limit], rule: Rule, code: str, problem: str
    ) -> Iterator[Limit]:
        """The limits within which the rule's rival cannot matter, where it counts."""
        traced = (it for it in found if it.symbols.isdisjoint(self._frozen))
        for limit in unguarded(self._model.graph, merge_limits(traced, {})):
            if self._is_open(limit.node, rule):
                self._report(code, limit, f"{problem}; the model now fails where that matters")
                yield replace(limit, lifted_by=assume_flag(rule.id))
            else:
                self._context.report_assumed(code, limit.node, problem, rule)

    def _unsolved(self, limits: Iterable[Limit]) -> list[Limit]:
        return [it for it in limits if it.symbols.isdisjoint(self._context.restored.sample)]

    def _report(self, code: str, limit: Limit, message: str) -> None:
        self._context.report_repair(code, node_named(self._model, limit.node or ""), message)
