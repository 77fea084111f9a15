"""The inputs of the families, and the sizes at which a repair of each is judged."""

from architecture import VOCABULARY, Input, Signature


def _signature(spec: Input, *sizes: tuple[int, ...]) -> Signature:
    names = spec.axes.values()
    return Signature({"x": spec}, [dict(zip(names, it, strict=True)) for it in sizes])


_IMAGE = Input(("batch", "height", "width", 3))
_LENGTHS = ((1, 20), (2, 13), (1, 33), (3, 7))

IMAGE = _signature(_IMAGE, (1, 32, 32), (2, 37, 50), (1, 48, 24), (3, 29, 33))
IMAGE_IN_EIGHTS = _signature(_IMAGE, (1, 32, 32), (2, 40, 56), (1, 48, 24), (3, 16, 64))
FEATURES = _signature(Input(("batch", "seq", 8)), *_LENGTHS)
FEATURES_IN_FOURS = _signature(Input(("batch", "seq", 8)), (1, 24), (2, 36), (1, 12), (3, 44))
TOKENS = _signature(Input(("batch", "seq"), "int32", (0, VOCABULARY - 1)), *_LENGTHS)
AUDIO = _signature(Input(("batch", "samples")), (1, 640), (2, 1111), (1, 1600), (3, 500))
