"""Passes that repair faults, and the one that annotates the result."""

from onnx_mend.passes import malformed, runnable
from onnx_mend.passes.base import Pass
from onnx_mend.passes.batching.add_batch import AddBatch
from onnx_mend.passes.batching.hold_batch import HoldBatch
from onnx_mend.passes.batching.initializer_inputs import DropInitializerInputs
from onnx_mend.passes.repair.annotate import Annotate
from onnx_mend.passes.repair.check_annotations import CheckAnnotations
from onnx_mend.passes.repair.check_output_shapes import CheckOutputShapes
from onnx_mend.passes.repair.materialise_expand import MaterialiseExpand
from onnx_mend.passes.repair.mend_resize_scales import MendResizeScales
from onnx_mend.passes.repair.name_input_dims import NameInputDims
from onnx_mend.passes.repair.replace_upsample import ReplaceUpsample
from onnx_mend.passes.repair.restore_sizes import RestoreSizes

# The solver needs a valid graph, so the faults that make a node invalid come before it.
_STAGE: tuple[type[Pass], ...] = (
    *malformed.FORMS,
    runnable.ReplaceForeignOperators,
    NameInputDims,
    ReplaceUpsample,
    MendResizeScales,
    MaterialiseExpand,
    runnable.MendRejectedForms,
    *malformed.OPERANDS,  # after those that know more about their own operands
    runnable.MendKernels,
    HoldBatch,
    RestoreSizes,
    AddBatch,
    CheckOutputShapes,
    CheckAnnotations,
)

_OWN = (kind for kind in _STAGE if kind not in (*malformed.PASSES, *runnable.PASSES))
PASSES = (*_OWN, Annotate, DropInitializerInputs)
PIPELINE = ",".join(kind.name for kind in _STAGE)
