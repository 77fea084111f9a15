"""What the checks of one repair share."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import onnx_ir as ir

from onnx_mend.ir_utils import dims
from onnx_mend.ir_utils.diagnostics import Limit
from onnx_mend.ir_utils.shapes.analysis import ShapeAnalysis
from onnx_mend.verification.conditions import growing_caches
from onnx_mend.verification.cost import RunCost
from onnx_mend.verification.declared import ProbedSubject
from onnx_mend.verification.feeds import FeedMaker
from onnx_mend.verification.options import VerifyOptions
from onnx_mend.verification.results import Feeds, Sizes
from onnx_mend.verification.runner import Outputs
from onnx_mend.verification.sizes import SizeSpace
from onnx_mend.verification.subject import Subject


@dataclass(frozen=True)
class Trial:
    """A run of the result that worked."""

    sizes: Sizes
    feeds: Feeds
    outputs: Outputs
    expected: Outputs | None
    """The original's outputs, if it is right at these sizes."""


@dataclass
class Study:
    """A result, its original, and the sizes at which the original can be believed."""

    original: Subject
    result: ProbedSubject
    space: SizeSpace
    maker: FeedMaker
    cost: RunCost
    baked: frozenset[str]
    trials: list[Trial] = field(default_factory=list)

    @classmethod
    def prepare(
        cls,
        original: Subject,
        result: ProbedSubject,
        options: VerifyOptions,
        limits: Iterable[Limit] = (),
        sample: Sizes | None = None,
        baked: Collection[str] = (),
    ) -> Study:
        """Sets a study up. A dim that the original declares as a number counts as baked."""
        declared = _declared_sizes(original.model, result)
        if not baked and not declared:  # a target may have taken the telling operator apart
            limits = [*limits, *_cache_limits(original.model)]
        space = SizeSpace(result.analysis, limits, {**(sample or {}), **declared})
        maker, cost = FeedMaker(result.analysis, options), RunCost(result.analysis)
        return cls(
            original, result, space, maker, cost, frozenset(space.names) & {*baked, *declared}
        )

    def is_trusted(self, sizes: Sizes) -> bool:
        """Whether the original is right at these sizes, if it runs."""
        return all(sizes[name] == self.space.sample.get(name) for name in self.baked)

    def nearest_trusted(self, sizes: Sizes) -> Sizes | None:
        """These sizes with every baked dim back at the sample."""
        if self.is_trusted(sizes):
            return sizes
        if not self.baked <= self.space.sample.keys():
            return None
        return self.at_sample(sizes, self.baked)

    def at_sample(self, sizes: Sizes, names: Collection[str] | None = None) -> Sizes:
        """These sizes with the named dims at the sample: by default, all that it has."""
        sample = {name: self.space.sample[name] for name in names or self.space.sample}
        return self.space.near(sizes, sample) or {**sizes, **sample}


def _cache_limits(model: ir.Model) -> list[Limit]:
    if all(node.op_type != "GroupQueryAttention" for node in model.graph):
        return []
    return list(growing_caches(ShapeAnalysis(model).run()))


def _declared_sizes(original: ir.Model, result: Subject) -> dict[str, int]:
    shapes = {value.name: value.shape or () for value in original.graph.inputs}
    return {
        name: size
        for value in result.model.graph.inputs
        for dim, size in zip(result.analysis.fact(value).shape or (), shapes.get(value.name, ()))
        if (name := dims.symbol_name(dim)) and isinstance(size, int) and size > 0
    }
