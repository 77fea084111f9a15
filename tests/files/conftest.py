import pytest

from onnx_mend.ir_utils.files import limits


@pytest.fixture(params=["whole", "streamed"])
def both_readers(request, monkeypatch):
    """Run a test as it is, and again with its small files and tensors treated as large ones."""
    if request.param == "streamed":
        monkeypatch.setattr(limits, "WHOLE_FILE_BYTES", 0)
        monkeypatch.setattr(limits, "STREAMED_BYTES", 25)
