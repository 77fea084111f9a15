"""Check that each TensorProto holds what its type and dims promise, and make it readable."""

from __future__ import annotations

import math

import numpy as np
import onnx
import onnx_ir as ir

from onnx_mend.ir_utils.errors import ModelError
from onnx_mend.ir_utils.files import carried, limits
from onnx_mend.ir_utils.files.limits import malformed
from onnx_mend.ir_utils.files.tensors.external import DataFolder
from onnx_mend.ir_utils.files.tensors.weights import Placeholders

_TYPED_FIELDS = [
    f"{kind}_data" for kind in ("float", "double", "int32", "int64", "uint64", "string")
]
_KNOWN_TYPES = {dtype.value: dtype for dtype in ir.DataType if dtype != ir.DataType.UNDEFINED}


class TensorPreparer:
    """Prepares the tensors of one model. Without a folder, external data is refused."""

    def __init__(self, placeholders: Placeholders, folder: DataFolder | None) -> None:
        self._placeholders, self._folder = placeholders, folder
        self.densified_bytes = 0
        self.brought_in: set[str] = set()
        """The names of the small tensors that were external."""

    def prepare(self, tensor: onnx.TensorProto, name: str) -> None:
        dtype, count = _dtype(tensor, name), _element_count(tensor.dims[:], name)
        if tensor.HasField("segment"):
            raise ModelError(
                f"tensor {name!r} is stored in segments, which onnx-mend cannot read. "
                "Export the model again with whole tensors."
            )
        carried.disguise_repeated_keys(tensor.metadata_props)
        stores = [field for field in _TYPED_FIELDS if getattr(tensor, field)]
        typed_field = onnx.helper.tensor_dtype_to_field(dtype)
        external = tensor.data_location == onnx.TensorProto.EXTERNAL
        raw_data = tensor.raw_data
        stores += ["raw_data"] * bool(raw_data) + ["external_data"] * external
        if len(stores) > 1 or not _may_hold(stores, dtype, typed_field):
            raise malformed(f"tensor {name!r} is {dtype}, but has its data in {', '.join(stores)}")
        if external:
            self._attach_external_data(tensor, name, _byte_size(dtype, count))
        elif raw_data:
            found = len(self._placeholders.get(raw_data) or raw_data)
            _check_length(tensor, name, found, _byte_size(dtype, count), "bytes")
        else:
            tensor.ClearField("raw_data")
            found = len(getattr(tensor, typed_field))
            _check_length(tensor, name, found, _entry_count(dtype, count), "values")
        if dtype != ir.DataType.STRING and dtype.bitwidth == 6:
            _check_six_bit_values(tensor, name, self._placeholders)

    def _attach_external_data(self, tensor: onnx.TensorProto, name: str, size: int) -> None:
        if self._folder is None:
            raise ModelError(
                f"tensor {name!r} has external data, and a ModelProto does not tell in which "
                "folder. Pass the model's path instead."
            )
        entries = {entry.key: entry.value for entry in tensor.external_data}
        extent = self._folder.extent(name, entries, size)
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
        small = size <= limits.SMALL_TENSOR_BYTES
        if small:
            self.brought_in.add(tensor.name)
        tensor.raw_data = extent.read() if small else self._placeholders.add(extent)

    def prepare_sparse(self, sparse: onnx.SparseTensorProto, name: str) -> None:
        """Check both parts, and bring their bytes into the message."""
        for part in (sparse.values, sparse.indices):
            self.prepare(part, name)
            if weight := self._placeholders.get(part.raw_data):
                part.raw_data = weight.read()

    def densify(self, sparse: onnx.SparseTensorProto, name: str) -> onnx.TensorProto:
        dtype, count = _dtype(sparse.values, name), _element_count(sparse.dims, name)
        if not sparse.HasField("indices"):
            sparse.indices.CopyFrom(onnx.TensorProto(data_type=onnx.TensorProto.INT64, dims=[0]))
        self.prepare_sparse(sparse, name)
        self.densified_bytes += count * dtype.numpy().itemsize
        if self.densified_bytes > limits.MAX_DENSIFIED_BYTES:
            raise ModelError(
                f"with sparse tensor {name!r}, the sparse tensors take more than "
                f"{limits.MAX_DENSIFIED_BYTES} bytes when dense. Store them as dense external data."
            )
        values = ir.serde.deserialize_tensor(sparse.values).numpy()
        dense = np.full(count, b"" if dtype == ir.DataType.STRING else 0, dtype.numpy())
        dense[_flat_indices(sparse, name)] = values
        tensor = onnx.numpy_helper.from_array(dense.reshape(sparse.dims), sparse.values.name)
        if sparse.values.doc_string:
            tensor.doc_string = sparse.values.doc_string
        tensor.metadata_props.extend(sparse.values.metadata_props)
        return tensor


def _dtype(tensor: onnx.TensorProto, name: str) -> ir.DataType:
    if tensor.data_type not in _KNOWN_TYPES:
        raise malformed(f"tensor {name!r} has the unknown element type {tensor.data_type}")
    return _KNOWN_TYPES[tensor.data_type]


def _element_count(dims: list[int], name: str) -> int:
    if (
        len(dims) > limits.MAX_TENSOR_RANK
        or min(dims, default=0) < 0
        or math.prod(filter(None, dims)) >= 2**59  # numpy refuses these even when empty
    ):
        raise malformed(f"tensor {name!r} has the impossible dims {dims[:8]}")
    return math.prod(dims)


def _may_hold(stores: list[str], dtype: ir.DataType, typed_field: str) -> bool:
    byte_stores = () if dtype == ir.DataType.STRING else ("raw_data", "external_data")
    return all(store == typed_field or store in byte_stores for store in stores)


def _byte_size(dtype: ir.DataType, count: int) -> int:
    return (count * dtype.bitwidth + 7) // 8


def _entry_count(dtype: ir.DataType, count: int) -> int:
    """How many entries of its typed field hold ``count`` elements."""
    if dtype in (ir.DataType.COMPLEX64, ir.DataType.COMPLEX128):
        return 2 * count
    packed = dtype != ir.DataType.STRING and dtype.bitwidth in (2, 4)
    return _byte_size(dtype, count) if packed else count


def _check_length(tensor: onnx.TensorProto, name: str, found: int, needed: int, unit: str) -> None:
    if found != needed:
        raise malformed(
            f"tensor {name!r} holds {found} {unit}, but {ir.DataType(tensor.data_type)} "
            f"{tensor.dims[:]} needs {needed}"
        )


def _check_six_bit_values(tensor: onnx.TensorProto, name: str, placeholders: Placeholders) -> None:
    """onnx-ir checks their spare bits only when it writes them, which is too late."""
    if not placeholders.get(tensor.raw_data):
        try:
            ir.serde.deserialize_tensor(tensor).tobytes()
        except ValueError as error:
            raise malformed(f"tensor {name!r} is invalid: {error}") from error


def _flat_indices(sparse: onnx.SparseTensorProto, name: str) -> np.ndarray:
    indices = ir.serde.deserialize_tensor(sparse.indices).numpy()
    dims, stored = tuple(sparse.dims), tuple(sparse.values.dims)
    if len(stored) == 1 and indices.shape in (stored, (*stored, len(dims))):
        coordinates = tuple(indices.T) if indices.ndim == 2 else (indices,)
        bounds = dims if indices.ndim == 2 else (math.prod(dims),)
        try:
            flat = np.asarray(np.ravel_multi_index(coordinates, bounds))
        except (TypeError, ValueError):
            pass
        else:
            if len(np.unique(flat)) == indices.shape[0]:
                return flat
    raise malformed(f"the indices of sparse tensor {name!r} do not fit its values and dims")
