"""Which opsets a node fits, judged by its operands and attributes. Types are not judged here."""

from __future__ import annotations

import functools
from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple, SupportsInt, cast

import onnx
import onnx_ir as ir
from onnx.defs import OpSchema

ML_DOMAIN = "ai.onnx.ml"
REDUCTIONS = tuple(
    f"Reduce{kind}"
    for kind in (
        "L1",
        "L2",
        "LogSum",
        "LogSumExp",
        "Max",
        "Mean",
        "Min",
        "Prod",
        "Sum",
        "SumSquare",
    )
)
MOVED_ATTRIBUTES: dict[str, tuple[int, tuple[str, ...]]] = {
    # The opset at which these attributes became the inputs after the first, in this order.
    "Clip": (11, ("min", "max")),
    "Dropout": (12, ("ratio",)),
    "Pad": (11, ("pads", "value")),
    "Slice": (10, ("starts", "ends", "axes")),
    "Split": (13, ("split",)),
    "Squeeze": (13, ("axes",)),
    "TopK": (10, ("k",)),
    "Unsqueeze": (13, ("axes",)),
    "Upsample": (9, ("scales",)),
    **{name: (13 if name == "ReduceSum" else 18, ("axes",)) for name in REDUCTIONS},
}

# Before it, attributes such as Concat's axis were optional: a node that lost one would fit there.
_OLDEST_GUESSED_OPSET = 6
_UNBOUNDED = 2**31 - 1
_Option = OpSchema.FormalParameterOption
_WITH_VARIANTS = {"GridSample", "Flatten", "Squeeze", "Unsqueeze"}
_EARLY_IN_ONNXRUNTIME = {"MeanVarianceNormalization", "ThresholdedRelu"}
"""onnxruntime has operators of these names at every opset."""


class NodeForm(NamedTuple):
    """All that decides whether a node fits a version of its operator."""

    domain: str
    op_type: str
    inputs: tuple[bool, ...]
    """Whether each input is given."""
    outputs: tuple[bool, ...]
    attributes: tuple[tuple[str, int], ...]
    """The name and the type of each."""
    variant: object = None
    """A GridSample's mode, or whether a node that could not always have one has a negative axis."""

    @classmethod
    def of(cls, node: ir.Node) -> NodeForm:
        attributes = node.attributes.data
        return cls(
            node.domain,
            node.op_type,
            tuple([value is not None for value in node.inputs]),
            tuple([value.name != "" for value in node.outputs]),
            tuple([(name, it.type) for name, it in attributes.items()]) if attributes else (),
            _variant(node.op_type, {name: it.value for name, it in attributes.items()})
            if node.op_type in _WITH_VARIANTS
            else None,
        )

    @classmethod
    def of_proto(cls, node: onnx.NodeProto) -> NodeForm:
        inputs, outputs = tuple(map(bool, node.input)), tuple(map(bool, node.output))
        attributes = tuple([(it.name, it.type) for it in node.attribute])
        variant = None
        if node.op_type in _WITH_VARIANTS:
            values = {
                it.name: it.ints[:] or it.i or it.s.decode(errors="replace")
                for it in node.attribute
            }
            variant = _variant(node.op_type, values)
        return cls(node.domain, node.op_type, inputs, outputs, attributes, variant)

    def has(self, attribute: str) -> bool:
        return any(name == attribute for name, _ in self.attributes)

    def without(self, names: Container[str]) -> NodeForm:
        return self._replace(attributes=tuple(it for it in self.attributes if it[0] not in names))


def doubled_attributes(form: NodeForm) -> dict[str, int]:
    """The attributes that are given as an input too, each with the position of that input."""
    _, names = MOVED_ATTRIBUTES.get("" if form.domain else form.op_type, (0, ()))
    given = enumerate(zip(names, form.inputs[1:]), 1)
    return {name: index for index, (name, is_given) in given if is_given and form.has(name)}


@functools.lru_cache(maxsize=4096)
def schema_at(op_type: str, opset: int, domain: str = "") -> OpSchema | None:
    """The version of an operator that is in force at this opset."""
    try:
        return onnx.defs.get_schema(op_type, opset, domain)
    except onnx.defs.SchemaError:
        return None


def is_same_operator(op_type: str, first: int, second: int) -> bool:
    """Whether one version of a standard operator is in force at both opsets."""
    schemas = (schema_at(op_type, opset) for opset in (first, second))
    return len({schema and schema.since_version for schema in schemas}) == 1


def is_first_normalization(op_type: str, attributes: Container[str]) -> bool:
    """Whether it is the experimental operator, which the standard one shares only its name with."""
    return op_type == "MeanVarianceNormalization" and (
        "across_channels" in attributes or "normalize_variance" in attributes
    )


def known_opsets(domain: str) -> range:
    """The versions of a domain that a node may have been written for."""
    if domain == ML_DOMAIN:
        return range(1, onnx.defs.onnx_ml_opset_version() + 1)
    return range(0 if domain else _OLDEST_GUESSED_OPSET, onnx.defs.onnx_opset_version() + 1)


@functools.lru_cache(maxsize=4096)
def fitting_opsets(form: NodeForm) -> frozenset[int]:
    """The opsets at which the node is valid as it stands."""
    return frozenset(v for v in known_opsets(form.domain) if misfit(form, v) is None)


@functools.lru_cache(maxsize=4096)
def misfit(form: NodeForm, opset: int) -> str | None:
    """Why the node is not valid at this opset. An operator that onnx lacks is passed over."""
    if form.domain not in ("", ML_DOMAIN):
        return None
    if is_first_normalization(form.op_type, dict(form.attributes)):
        return None
    newest = _signature(form.domain, form.op_type, known_opsets(form.domain)[-1])
    signature = _signature(form.domain, form.op_type, opset)
    if newest is None:
        return None
    if signature is None:
        return None if form.op_type in _EARLY_IN_ONNXRUNTIME else "belongs to a later opset"
    if signature.is_deprecated:
        return "is deprecated"
    for name, _ in form.attributes:
        if name in newest.attribute_types and name not in signature.attribute_types:
            return f"has the attribute {name!r}, which belongs to a later opset"
        is_known = name in signature.attribute_types or name in signature.former_attributes
        if not is_known and not name.startswith("__"):  # the checker passes over those
            return f"has the unknown attribute {name!r}"
    return signature_fault(form, opset) or (None if form.domain else _operator_misfit(form, opset))


@functools.lru_cache(maxsize=4096)
def signature_fault(form: NodeForm, opset: int) -> str | None:
    """The part of `misfit` that would make a pass misread the node."""
    signature = _signature(form.domain, form.op_type, opset)
    if signature is None:
        return None
    return (
        signature.inputs.fault(form.inputs)
        or signature.outputs.fault(form.outputs)
        or _attribute_fault(form, signature)
    )


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _variant(op_type: str, attributes: Mapping[str, object]) -> object:
    if op_type == "GridSample":
        return attributes.get("mode")
    axes = attributes.get("axes") or [attributes.get("axis")]
    return isinstance(axes, Sequence) and any(isinstance(it, int) and it < 0 for it in axes)


def _operator_misfit(form: NodeForm, opset: int) -> str | None:
    """What the schema's text demands, and its signature does not."""
    if form.op_type == "Resize" and opset >= 11:
        if not any(form.inputs[2:]):
            return "has neither scales nor sizes as its third or fourth input"
        if opset < 13 and not all(form.inputs[:3]):
            return "leaves out its roi or its scales"
    elif form.op_type == "Split" and opset >= 18:
        if not any(form.inputs[1:]) and not form.has("num_outputs"):
            return "has neither a split nor num_outputs"
        if any(form.inputs[1:]) and form.has("num_outputs"):
            return "has both a split and num_outputs"
    elif form.variant in (("bilinear", "bicubic") if opset >= 20 else ("linear", "cubic")):
        return f"has the mode {form.variant!r}, which has another name there"
    elif form.variant is True and opset < 11:
        return "has a negative axis"
    return None


class _Operands(NamedTuple):
    """The inputs or the outputs of an operator."""

    kind: str
    least: int
    most: int
    required: Mapping[int, str]
    """The names of those that cannot be left empty, by position."""
    variadic: int | None
    """The position from which all are required."""

    def fault(self, given: Sequence[bool]) -> str | None:
        if not self.least <= len(given) <= self.most:
            return f"has {count(len(given), self.kind)}, and needs {self._wanted()}"
        for position in (at for at, is_given in enumerate(given) if not is_given):
            if position in self.required:
                return f"leaves its required {self.kind} {self.required[position]!r} empty"
            if self.variadic is not None and position >= self.variadic:
                return f"leaves its {self.kind} {position} empty"
        return None

    def _wanted(self) -> str:
        if self.most == _UNBOUNDED:
            return f"at least {self.least}"
        return str(self.least) if self.least == self.most else f"{self.least} to {self.most}"


class _Signature(NamedTuple):
    inputs: _Operands
    outputs: _Operands
    attribute_types: Mapping[str, int]
    required_attributes: frozenset[str]
    former_attributes: frozenset[str]
    """Those of earlier opsets. To ignore one, such as ReduceMean's axes, would change results."""
    is_deprecated: bool


@functools.lru_cache(maxsize=4096)
def _signature(domain: str, op_type: str, version: int) -> _Signature | None:
    schema = schema_at(op_type, version, domain)
    if schema is None:
        return None
    inputs = _operands("input", schema.inputs, schema.min_input, schema.max_input)
    types = {name: int(cast(SupportsInt, it.type)) for name, it in schema.attributes.items()}
    if op_type == "Upsample" and schema.deprecated:  # An opset bump may have left either form.
        inputs = _operands("input", schema.inputs, 1, 2)
        types["scales"] = onnx.AttributeProto.FLOATS
    elif op_type == "Resize" and version >= 11:  # Empty names are common before opset 13 too.
        inputs = _operands("input", schema.inputs[:1], schema.min_input, schema.max_input)
    earlier = _signature(domain, op_type, schema.since_version - 1)
    former = {*earlier.attribute_types, *earlier.former_attributes} if earlier else set()
    return _Signature(
        inputs,
        _operands("output", schema.outputs, schema.min_output, schema.max_output),
        types,
        frozenset(name for name, attribute in schema.attributes.items() if attribute.required),
        frozenset(former - types.keys() - {"consumed_inputs"}),  # That was only ever a hint.
        schema.deprecated,
    )


def _operands(
    kind: str, parameters: Sequence[OpSchema.FormalParameter], least: int, most: int
) -> _Operands:
    required = {at: p.name for at, p in enumerate(parameters) if p.option == _Option.Single}
    # A node may drop any of its variadic outputs.
    is_variadic = kind == "input" and parameters and parameters[-1].option == _Option.Variadic
    variadic = len(parameters) - 1 if is_variadic else None
    return _Operands(kind, least, most, required, variadic)


def _attribute_fault(form: NodeForm, signature: _Signature) -> str | None:
    for name, given in form.attributes:
        if name in signature.former_attributes:
            return f"has the attribute {name!r}, which belongs to an earlier opset"
        if (wanted := signature.attribute_types.get(name, given)) != given:
            found, needed = ir.AttributeType(given).name, ir.AttributeType(wanted).name
            return f"has the attribute {name!r} as {found}, and needs it as {needed}"
    missing = signature.required_attributes - {name for name, _ in form.attributes}
    return f"lacks the attribute {min(missing)!r}" if missing else None
