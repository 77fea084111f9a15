"""Load a model from a file or from memory into a private, checked and normalised ir.Model."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple, TypeAlias

import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import carried, limits
from onnx_mend.ir_utils.files.messages import check_fields
from onnx_mend.ir_utils.files.normalise.faults import LoadFaults
from onnx_mend.ir_utils.files.normalise.header import check_header
from onnx_mend.ir_utils.files.normalise.structure import Normaliser
from onnx_mend.ir_utils.files.normalise.tensor_protos import TensorPreparer
from onnx_mend.ir_utils.files.origin import Origin, origin_of
from onnx_mend.ir_utils.files.read.reading import read_proto
from onnx_mend.ir_utils.files.read.storage_changes import dense_weights, external_sizes
from onnx_mend.ir_utils.files.tensors.external import DataFolder, ExternalTensors
from onnx_mend.ir_utils.files.tensors.stored import Extent, StoredTensor, view_of
from onnx_mend.ir_utils.files.tensors.weights import Placeholders, swap_tensors
from onnx_mend.ir_utils.files.text_formats import format_of
from onnx_mend.ir_utils.files.value_names import separate_value_names
from onnx_mend.ir_utils.files.write.serializing import (
    hollow_proto,
    root_cause,
)

ModelSource: TypeAlias = str | os.PathLike[str] | onnx.ModelProto | ir.Model


def load_model(source: ModelSource) -> ir.Model:
    """Return a private copy of a model, or raise ModelError saying what is wrong with it.

    In the copy, nodes are sorted and uniquely named, the standard domain is spelled ``""``, the IR
    version is at least 4, and sparse constants are dense. Large weights stay in their files.
    """
    return _load(source, LoadFaults(is_lenient=False))


def load_malformed(source: ModelSource) -> ir.Model:
    """Like `load_model`, but also takes what `mend-structure` and `mend-opset` mend or refuse.

    Until those have run, other passes may misread the model.
    """
    return _load(source, LoadFaults(is_lenient=True))


def _load(source: ModelSource, faults: LoadFaults) -> ir.Model:
    if isinstance(source, ir.Model):
        return pack(source).unpack(faults)
    if isinstance(source, onnx.ModelProto):
        copy = onnx.ModelProto()
        copy.CopyFrom(source)
        return _from_proto(copy, Placeholders(), faults)
    if not isinstance(source, str | os.PathLike):
        raise ModelError(
            f"cannot load a model from a {type(source).__name__} object. "
            "Pass a path, an onnx.ModelProto or an onnx_ir.Model."
        )
    try:
        # Not resolved: in a Hugging Face cache, the data lies beside the link.
        path = Path(source).absolute()
        placeholders = Placeholders()
        return _from_proto(read_proto(path, placeholders), placeholders, faults, path)
    except ModelError as error:
        name = os.fspath(source)
        shown = name if name.isprintable() else repr(name)
        raise ModelError(f"{shown}: {error}") from error.__cause__


class PackedModel(NamedTuple):
    """A model that pickles, with its weights: an ir.Model is too deep, and holds files."""

    proto: onnx.ModelProto
    placeholders: Placeholders
    origin: Origin

    def unpack(self, faults: LoadFaults | None = None) -> ir.Model:
        """The model, once. Going through a proto gives it the same checks as a file."""
        model = _from_proto(self.proto, self.placeholders, faults or LoadFaults(is_lenient=True))
        self.origin.attach_to(model)
        return model


def pack(source: ir.Model) -> PackedModel:
    """Packs a model. No large weight is read until it is pickled."""
    placeholders = Placeholders()
    try:
        external = ExternalTensors(source)
        proto = hollow_proto(source, placeholders, external)
    except (ir.serde.SerdeError, RecursionError, ValueError) as error:
        raise limits.malformed(f"the model cannot be serialized: {root_cause(error)}") from error
    return PackedModel(proto, placeholders, origin_of(source).with_data(external.files_read))


def _from_proto(
    proto: onnx.ModelProto, placeholders: Placeholders, faults: LoadFaults, path: Path | None = None
) -> ir.Model:
    check_header(proto, faults, is_binary_file=path is not None and not format_of(path))
    check_fields(proto)
    folder = DataFolder(path.parent, path) if path else None
    tensors = TensorPreparer(placeholders, folder)
    normaliser = Normaliser(proto, tensors, faults)
    normaliser.run()
    faults.moved_data = folder.moved_files() if folder else {}
    for old, new in faults.moved_data.items():
        faults.leave_to_passes(f"the external data file {old!r} lies at {new!r}")
    try:
        model = ir.serde.deserialize_model(proto)
    except (ir.serde.SerdeError, ValueError) as error:
        raise limits.malformed(f"the model is invalid: {root_cause(error)}") from error
    _restore_declarations(model, proto)
    faults.redefinitions = normaliser.separator.redefinitions(model)
    faults.mended += external_sizes(model, tensors.brought_in)
    faults.notes += dense_weights(tensors.densified_bytes)
    faults.attach_to(model)
    if placeholders:
        swap_tensors(model, lambda tensor: _fill_placeholder(tensor, placeholders))
    carried.remember_quantization_tensors(model.graph, proto.graph)
    if normaliser.found_shadowed_names:
        separate_value_names(model)
    if normaliser.found_unsorted_nodes:
        model.graph.sort()
        for function in model.functions.values():
            function.sort()
    if folder is not None:
        Origin(path, folder.files_read).attach_to(model)
    return model


def _fill_placeholder(tensor: ir.TensorProtocol, placeholders: Placeholders) -> ir.TensorProtocol:
    if not isinstance(tensor, ir.serde.TensorProtoTensor):
        return tensor
    weight = placeholders.get(tensor.raw.raw_data)
    if weight is None:
        return tensor
    if isinstance(weight, Extent):
        return StoredTensor(weight, tensor)
    # A view of its own, because renaming an initializer renames its tensor.
    return view_of(weight.tensor, like=tensor)


def _restore_declarations(model: ir.Model, proto: onnx.ModelProto) -> None:
    """onnx-ir lets an output's declaration overwrite an input's, and skips function inputs."""
    for value, declaration in zip(model.graph.inputs, proto.graph.input):
        if value.is_graph_output():
            output_doc = value.doc_string
            ir.serde.deserialize_value_info_proto(declaration, value)
            docs = dict.fromkeys(filter(None, (value.doc_string, output_doc)))
            value.doc_string = "\n".join(docs) or None
    for function, function_proto in zip(model.functions.values(), proto.functions):
        declarations = {item.name: item for item in function_proto.value_info}
        for value in function.inputs:
            if value.name in declarations:
                ir.serde.deserialize_value_info_proto(declarations[value.name], value)
