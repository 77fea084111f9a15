"""Which nodes onnxruntime has no kernel for, and the nearest types in which it has one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import onnx
import onnx_ir as ir
from onnx_ir import DataType

from onnx_mend.ir_utils.evaluation.evaluator import MOVING_OPERATORS
from onnx_mend.ir_utils.graph.forms import known_opsets, schema_at
from onnx_mend.ir_utils.graph.nodes import CONTROL_FLOW
from onnx_mend.ir_utils.runtime import has_kernel, load_failure
from onnx_mend.ir_utils.shapes.facts import Fact
from onnx_mend.ir_utils.shapes.fallback import node_proto
from onnx_mend.ir_utils.shapes.operation import Operation, Undecided
from onnx_mend.passes.malformed.types.lattice import FLOATS, INDEX_TYPES, OTHER, category, holds
from onnx_mend.passes.malformed.types.signatures import Group
from onnx_mend.passes.runnable.retyping import stating, type_attribute, type_groups

_T = DataType
_USUAL = (_T.UINT8, _T.INT32, _T.INT64, _T.FLOAT, _T.DOUBLE)
_NEVER_MOVED = CONTROL_FLOW | {"Cast", "CastLike", "Constant", "BitCast"}
_LAST_OPSET_TRIED = 21
_ON_ANYTHING = MOVING_OPERATORS | {"ConstantOfShape", "Equal", "GatherElements", "NonZero"}
_ON_SIZES = {"Abs", "Add", "CumSum", "Div", "Greater", "Less", "Mod", "Mul", "Neg", "Range", "Sub"}
_ON_SIZES |= {"GreaterOrEqual", "LessOrEqual", "ReduceProd", "ReduceSum", "ScatterND", "Where"}
FIRST_PLAIN_OPSET = 11
PLAINLY_SERVED = {_T.BOOL: _ON_ANYTHING, **dict.fromkeys(INDEX_TYPES, _ON_ANYTHING | _ON_SIZES)}

Types = Mapping[Group, DataType]


@dataclass(frozen=True)
class TypedNode:
    """A node with the type of each of its parameters."""

    op: Operation
    types: Types

    @classmethod
    def of(cls, op: Operation, outputs: Sequence[Fact]) -> TypedNode | None:
        """None for a node whose types are unknown or cannot be cast, or that no schema has."""
        facts = [*op.inputs, *outputs]
        if op.node.op_type in _NEVER_MOVED or any(it.item for it in facts):
            return None
        types = {}
        for group in type_groups(op.node, op.version):
            given = [op.inputs[at].dtype for at in group.inputs if op.has_input(at)]
            made = [outputs[at].dtype for at in group.outputs if at < len(outputs)]
            if None in given:
                return None
            if dtype := next(filter(None, [*given, *made]), None):
                types[group] = dtype
        return cls(op, types) if types else None

    @property
    def lacks_kernel(self) -> bool:
        """Whether it fails, and would not in other types or at a later opset."""
        usual = {dtype for group, dtype in self.types.items() if not self._is_plain(group)}
        is_mixed = {_T.FLOAT, _T.FLOAT16} <= usual  # it widens float16 itself, but not beside that
        if not is_mixed and (usual <= {_T.FLOAT, _T.FLOAT16} or self._is_listed(self.types)):
            return False
        fails = self._fails_when_run(self.types) or self._failure(self.types)
        return bool(fails and (self.nearest_types() or self.later_opset()))

    def later_opset(self) -> int | None:
        """The first one with a kernel for these very types."""
        node = self.op.node
        for opset in () if node.domain else known_opsets(""):
            schema = schema_at(node.op_type, opset)
            is_new = schema and self.op.version < schema.since_version == opset <= _LAST_OPSET_TRIED
            if is_new and self._is_listed(self.types, opset):
                return opset
        return None

    def nearest_types(self) -> Types | None:
        """The changes with which it loads: exact ones first, and then the fewest."""
        options = [list(self._options(group, dtype)) for group, dtype in self.types.items()]
        trials = [dict(zip(self.types, chosen)) for chosen in itertools.product(*options)]
        for trial in sorted(trials, key=self._distance):
            if not self._fails_when_run(trial) and not self._failure(trial):
                return {group: it for group, it in trial.items() if it != self.types[group]}
        return None

    def _is_plain(self, group: Group) -> bool:
        """Whether we know without importing onnxruntime, which a healthy model is spared."""
        if len(group.allowed - {_T.INT32}) == 1:
            return True
        is_known = not self.op.node.domain and self.op.version >= FIRST_PLAIN_OPSET
        return is_known and self.op.node.op_type in PLAINLY_SERVED.get(self.types[group], ())

    def _options(self, group: Group, dtype: DataType) -> Iterator[DataType]:
        """A quantised tensor keeps its type, which sets its range."""
        yield dtype
        node = self.op.node
        is_free = group.inputs or type_attribute(node, self.op.version)
        is_quantising = any(it in node.op_type for it in ("Quantize", "QLinear", "Integer"))
        is_real = dtype in FLOATS or (node.op_type == "QuantizeLinear" and 0 in group.inputs)
        if is_free and category(dtype) != OTHER and (is_real or not is_quantising):
            fitting = (it for it in _USUAL if it in group.allowed and it != dtype)
            yield from (it for it in fitting if holds(it, dtype) or _may_stand_in(it, dtype))

    def _distance(self, trial: Types) -> tuple[int, ...]:
        changes = [(self.types[at], new) for at, new in trial.items() if new != self.types[at]]
        lossy = [(old, new) for old, new in changes if not holds(new, old)]
        return (
            len(lossy),
            sum(category(old) != category(new) for old, new in lossy),
            -sum(new.bitwidth for _, new in lossy),
            len(changes),
            sum(_USUAL.index(new) for _, new in changes),
        )

    def _fails_when_run(self, types: Types) -> bool:
        """These kernels are listed, and load."""
        by_name = {group.parameter: dtype for group, dtype in types.items()}
        if self.op.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
            return by_name.get("T2", _T.FLOAT) != _T.FLOAT
        return self.op.node.op_type in ("GRU", "LSTM") and by_name.get("T") == _T.DOUBLE

    def _is_listed(self, types: Types, opset: int | None = None) -> bool:
        node = self.op.node
        names = tuple((group.parameter, _name(dtype)) for group, dtype in types.items())
        is_listed = has_kernel(node.domain, node.op_type, opset or self.op.version, names)
        return is_listed and not self._fails_when_run(types)

    def _failure(self, types: Types) -> str:
        """Why the node does not load alone. It may without a kernel, by its definition."""
        op, helper = self.op, onnx.helper
        try:
            node = node_proto(op)
        except Undecided:
            return "it has a body"
        inputs = []
        for group, dtype in types.items():
            for at in filter(op.has_input, group.inputs):
                shape = _telling_shape(op.inputs[at])
                inputs.append(helper.make_tensor_value_info(node.input[at], dtype, shape))
            name = None if group.inputs else type_attribute(op.node, op.version)
            if name and dtype != self.types[group]:
                others = [it for it in node.attribute if it.name != name]
                del node.attribute[:]
                stated = stating(name, dtype, op.attribute(name))
                node.attribute.extend([*others, ir.serde.serialize_attribute(stated)])
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
        imports = [helper.make_opsetid(*it) for it in {"": 17, node.domain: op.version}.items()]
        graph = helper.make_graph([node], "alone", inputs, outputs)
        model = helper.make_model(graph, opset_imports=imports, ir_version=10)
        return load_failure(model.SerializeToString())


def _telling_shape(fact: Fact) -> Sequence[int | None] | None:
    """Inference needs the length of a list. Without other sizes, one answer serves many nodes."""
    if fact.rank == 1 and fact.static_shape:
        return fact.static_shape
    return None if fact.rank is None else [None] * fact.rank


def _may_stand_in(new: DataType, old: DataType) -> bool:
    """A float may round, and an integer of 32 bits or more may be checked at run time."""
    return new.is_floating_point() or (old.is_integer() and new.bitwidth >= 32)


def _name(dtype: DataType) -> str:
    """onnxruntime computes float16 in float32 by itself."""
    return f"tensor({(_T.FLOAT if dtype == _T.FLOAT16 else dtype).name.lower()})"
