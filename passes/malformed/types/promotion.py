"""Follows the types forward through a graph with faults, and finds what each tie could be."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import onnx
import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.graph.nodes import constant_tensor, is_standard
from onnx_mend.ir_utils.runtime import kernel_types
from onnx_mend.passes.malformed.types import lattice, widths
from onnx_mend.passes.malformed.types.lattice import FLOATING, FLOATS, INDEX_TYPES, INTEGER
from onnx_mend.passes.malformed.types.signatures import CONTAINER_MAKERS, groups_of
from onnx_mend.passes.malformed.types.ties import Tie, TieReader, declared_type, input_ties
from onnx_mend.passes.malformed.types.widths import WRAPPING, Width

MAX_INSPECTED_ELEMENTS = 4096
"""Larger constants are priced by their type, and read only if they are converted."""

_MAX_ROUNDS = 8
_SINGLE = frozenset({DataType.FLOAT})
_RETYPABLE = {"Cast", "ConstantOfShape", "SequenceEmpty", "EyeLike", "Bernoulli"}
_RETYPABLE |= {f"Random{law}{like}" for law in ("Normal", "Uniform") for like in ("", "Like")}
_MULTIPLYING = {"Mul", "MatMul", "Einsum", "ReduceProd", "CumProd"}
_ROUNDED_ONCE = ("Add", "Sub", "Mul", "Div", "Mod")
ROUNDING = {"Div", "Pow", "Gemm", "Erf", "Resize", "Shrink"}
ROUNDING |= {f"Reduce{kind}" for kind in ("Mean", "L2", "LogSum", "LogSumExp")}
"""They take integers, and give other results for floats of the same value."""
_PASSING_CONTAINERS = {"Identity", "If", "Loop"}


@dataclass(frozen=True)
class TypeClues:
    """What the operands of a tie say about its type."""

    promoted: DataType
    """The type that loses nothing, as far as the operator allows."""
    written: frozenset[DataType]
    """The types that the file has there. With several, the tie is at or behind a fault."""
    candidates: frozenset[DataType]
    width: Width
    is_mixed: bool = False
    may_be_integer: bool = False
    """Its only floats are constants such as 1.0, which may have been meant as integers."""
    may_wrap: bool = False
    """It is a product that a float holds and an integer may not, or is computed from one."""
    is_container: bool = False


class Promotion:
    """The ties of a model without functions, and a reading for each one whose type is known."""

    def __init__(
        self,
        model: ir.Model,
        true_divisions: frozenset[ir.Node] = frozenset(),
        settled: Mapping[tuple[ir.Node, str], DataType] | None = None,
    ) -> None:
        """`settled` has the types that are decided, by node and type parameter."""
        graph, self.opsets = model.graph, model.opset_imports
        inner = TieReader(model, self.opsets, {}).graph(graph)
        self.ties = [*input_ties(graph), *(tie for tie in inner if isinstance(tie, Tie))]
        self.ties += [
            Tie(None, [(value, graph, index)], (), stated=dtype)
            for index, value in enumerate(graph.outputs)
            if (dtype := declared_type(value))
        ]
        self.producers = {value: tie for tie in self.ties for value in tie.results}
        self.readers: defaultdict[ir.Value, list[Tie]] = defaultdict(list)
        for tie in self.ties:
            for value, _, _ in tie.uses:
                self.readers[value].append(tie)
        self.readings: dict[Tie, TypeClues] = {}
        self.later_opsets: dict[Tie, tuple[int, DataType]] = {}
        """The ties whose type the operator takes from a later opset on."""
        self._true_divisions, self._settled = true_divisions, settled or {}
        self._stated = {tie.stated for tie in self.ties if tie.stated} | {DataType.FLOAT}
        self._stated.update(self._settled.values())
        self._of_containers = {declared_type(it) for it in graph.outputs if _is_container(it)}
        self._constants: dict[Tie, Width] = {}
        self._follow()

    def _follow(self) -> None:
        """A carried value reads what is computed after it, so a loop needs further rounds."""
        has_loops = any(is_standard(tie.node, "Loop", "Scan") for tie in self.ties)
        for _ in range(_MAX_ROUNDS if has_loops else 1):
            before, self.later_opsets = dict(self.readings), {}
            for tie in self.ties:
                if reading := self._read(tie):
                    self.readings[tie] = reading
            if self.readings == before:
                break

    def operands(self, tie: Tie) -> Iterator[tuple[ir.Value, Tie]]:
        """The values of known type that a tie reads, each with the tie that computes it."""
        for value, _, _ in tie.uses:
            if (producer := self.producers.get(value)) and producer in self.readings:
                yield value, producer

    def _read(self, tie: Tie) -> TypeClues | None:
        if tie.node is not None and (settled := self._settled.get((tie.node, tie.parameter))):
            return _fixed(settled)
        if tie.stated:
            return self._read_stated(tie, tie.stated)
        operands = [(value, self.readings[producer]) for value, producer in self.operands(tie)]
        if not operands:
            declared = next(filter(None, map(declared_type, tie.results)), None)
            return _fixed(declared) if declared else None
        given = frozenset(dtype for _, reading in operands for dtype in reading.written)
        promoted = self._allowed(tie, given)
        op_type = tie.node.op_type if tie.node else ""
        may_be_integer = op_type not in ROUNDING and _may_be_integer(operands, given, promoted)
        if may_be_integer and op_type == "Clip" and tie.allowed.isdisjoint(INDEX_TYPES):
            # Exporters gave it float bounds because it took no others. Floats would round the data.
            self._note_later_opset(tie, max(given.intersection(INDEX_TYPES)))
        candidates = _candidates(tie, given, promoted, may_be_integer)
        written = given & candidates or frozenset({promoted})
        width = widths.of_result(tie, promoted, [(value, it.width) for value, it in operands])
        if width.least in candidates and not lattice.holds(promoted, width.least):
            promoted = max(width.least, promoted, key=lambda it: it.bitwidth)
        candidates = self._wide_enough(tie, candidates, width, operands) | {promoted}
        is_container = op_type in _PASSING_CONTAINERS and any(it.is_container for _, it in operands)
        return TypeClues(
            promoted,
            written,
            candidates | ({DataType.INT64} & tie.allowed if may_be_integer else set()),
            width,
            len({reading.written for _, reading in operands}) > 1,
            may_be_integer,
            may_be_integer and (op_type in _MULTIPLYING or any(it.may_wrap for _, it in operands)),
            is_container or _makes_container(tie),
        )

    def _wide_enough(
        self,
        tie: Tie,
        candidates: frozenset[DataType],
        width: Width,
        operands: list[tuple[ir.Value, TypeClues]],
    ) -> frozenset[DataType]:
        enough = set(width.exact)
        if _is_last_step(tie):
            returned = {reader.stated for it in tie.results for reader in self.readers[it]}
            exact = (it for it in candidates if all(it in x.width.exact for _, x in operands))
            enough.update(it for it in exact if returned == {it})
        if _makes_container(tie) or any(it.is_container for _, it in operands):
            # No Cast takes a container, so the cast back to an output's type comes before it.
            enough.update(it for it in candidates if it in self._of_containers)
        if width.least == DataType.DOUBLE and not self.has_kernel(tie, DataType.DOUBLE):
            enough.add(DataType.FLOAT)
        return candidates & enough

    def has_kernel(self, tie: Tie, dtype: DataType) -> bool:
        """Whether onnxruntime runs the node in this type, as far as it tells."""
        if tie.node is None or not tie.parameter:
            return True
        domain = tie.node.domain
        names = kernel_types(domain, tie.node.op_type, self.opsets[domain], tie.parameter)
        types = set(map(lattice.named, names))
        # onnxruntime runs float16 on a float32 kernel.
        is_widened = dtype == DataType.FLOAT16 and DataType.FLOAT in types
        return not types or dtype in types or is_widened

    def _stated_width(self, tie: Tie, stated: DataType) -> Width:
        node, result = tie.node, tie.results[0] if tie.results else None
        if result is None or tie.uses:
            return widths.of_type(stated)
        is_fill = node is not None and is_standard(node, "ConstantOfShape")
        if (tensor := fill_of(node) if node and is_fill else constant_tensor(result)) is not None:
            if tie not in self._constants:
                self._constants[tie] = widths.of_constant(tensor, result.consumers(), self._stated)
            return self._constants[tie]
        if node is None or not is_retypable(tie):
            return widths.of_type(stated)
        if node.op_type != "Cast":  # noise, or zeros and ones
            return widths.of_cast(widths.of_type(DataType.BOOL), stated)
        producer = self.producers.get(node.inputs[0]) if node.inputs[0] else None
        source = self.readings.get(producer) if producer else None
        return widths.of_cast(source.width, stated) if source else widths.of_type(stated)

    def _read_stated(self, tie: Tie, stated: DataType) -> TypeClues:
        candidates, width = {stated}, self._stated_width(tie, stated)
        if tie.allowed and stated not in tie.allowed:
            self._note_later_opset(tie, stated)
        if is_retypable(tie):
            kin = FLOATS if stated in FLOATS else INDEX_TYPES if stated in INDEX_TYPES else ()
            candidates |= tie.allowed.intersection(kin) & (width.exact | width.fitting & _SINGLE)
        only = frozenset({stated})
        is_container = _makes_container(tie)
        return TypeClues(stated, only, frozenset(candidates), width, is_container=is_container)

    def _allowed(self, tie: Tie, given: frozenset[DataType]) -> DataType:
        promoted = lattice.promote(given)
        if tie.node in self._true_divisions and lattice.category(promoted) < FLOATING:
            return DataType.FLOAT
        if not tie.allowed or promoted in tie.allowed:
            return promoted
        nearest = lattice.nearest(promoted, tie.allowed)
        # A wider float gives the same results on any runtime; a later opset may be out of reach.
        can_widen = promoted == DataType.FLOAT16 and lattice.holds(nearest, promoted)
        if promoted in given and not can_widen:
            self._note_later_opset(tie, promoted)
        return nearest

    def _note_later_opset(self, tie: Tie, dtype: DataType) -> None:
        node = tie.node
        if node is None or node.domain or not tie.parameter:
            return
        inputs = {index for _, _, index in tie.uses}
        for opset in range(self.opsets[""], onnx.defs.onnx_opset_version() + 1):
            groups = groups_of("", node.op_type, opset, len(node.inputs), len(node.outputs)) or ()
            ours = [it for it in groups if (inputs & {*it.inputs} if inputs else it.outputs)]
            if ours and all(dtype in group.allowed for group in ours):
                if opset > self.opsets[""]:
                    self.later_opsets[tie] = opset, dtype
                return


def is_retypable(tie: Tie) -> bool:
    """Whether an attribute of the node chooses the type, and nothing else depends on it."""
    return not tie.uses and is_standard(tie.node, *_RETYPABLE)


def fill_of(node: ir.Node) -> ir.TensorProtocol:
    """The value of a ConstantOfShape."""
    fill = node.attributes.get_tensor("value")
    return ir.tensor([0], DataType.FLOAT) if fill is None else fill


def _fixed(dtype: DataType) -> TypeClues:
    return TypeClues(dtype, frozenset({dtype}), frozenset({dtype}), widths.of_type(dtype))


def small_constant(value: ir.Value) -> ir.TensorProtocol | None:
    tensor = constant_tensor(value)
    return tensor if tensor is not None and tensor.size <= MAX_INSPECTED_ELEMENTS else None


def _candidates(
    tie: Tie, given: frozenset[DataType], promoted: DataType, may_be_integer: bool
) -> frozenset[DataType]:
    others: set[DataType] = set()
    if promoted in FLOATS:
        others = {*FLOATS, *(given.intersection(INDEX_TYPES) if may_be_integer else ())}
    elif lattice.category(promoted) == INTEGER:
        others = set(INDEX_TYPES if promoted in INDEX_TYPES else ())
        if tie.node is not None and tie.node.op_type not in WRAPPING:
            others |= {dtype for dtype in given if lattice.category(dtype) == INTEGER}
    return frozenset({promoted} | (others & tie.allowed))


def _may_be_integer(
    operands: list[tuple[ir.Value, TypeClues]], given: frozenset[DataType], promoted: DataType
) -> bool:
    def is_whole(value: ir.Value, reading: TypeClues) -> bool:
        if lattice.category(reading.promoted) < FLOATING or reading.may_be_integer:
            return True
        tensor = small_constant(value)
        return tensor is not None and lattice.is_exact(tensor, DataType.INT64)

    has_both = promoted in FLOATS and not given.isdisjoint(INDEX_TYPES)
    return has_both and all(is_whole(*operand) for operand in operands)


def _is_last_step(tie: Tie) -> bool:
    """One step in a wide type and a Cast to the output's is the same as that step in the latter."""
    return is_standard(tie.node, *_ROUNDED_ONCE) and not any(it.uses() for it in tie.results)


def _is_container(value: ir.Value) -> bool:
    return isinstance(value.type, ir.SequenceType | ir.OptionalType)


def _makes_container(tie: Tie) -> bool:
    is_declared = any(map(_is_container, tie.results))
    if is_standard(tie.node, "SequenceMap"):
        return any(value.producer() is tie.node for value in tie.results)
    return is_declared or is_standard(tie.node, *CONTAINER_MAKERS)
