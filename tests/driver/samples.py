"""Small models and passes that the tests of the manager, the library and the command line share."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from onnx_mend import Diagnostic, Pass, save_model
from tests.support import FIXTURES, parse

YOLOS = FIXTURES / "yolos" / "zeroed.onnx"


def healthy():
    return parse("g (float[n,4] x) => (float[n,4] y) { a = Neg(x) b = Neg(a) y = Relu(b) }")


def leaky(alpha):
    return parse(f"g (float[n] x) => (float[n] y) {{ a = LeakyRelu<alpha={alpha}>(x) y = Sin(a) }}")


def zeroed():
    """A Resize with zero sizes, which the Add settles."""
    return parse(
        """g (float[1,2,height,width] x, float[1,2,3,3] table) => (float[1,2,height,width] y) {
            grown = Resize<mode="nearest">(table, , , sizes)
            y = Add(x, grown)
        }""",
        sizes=[1, 2, 0, 0],
    )


def unsettled():
    """A Resize with zero sizes, and nothing that tells what they should be."""
    return parse(
        """g (float[1,2,height,width] x) => (float[1,2,?,?] y) {
            y = Resize<mode="nearest">(x, , , sizes)
        }""",
        sizes=[1, 2, 0, 0],
    )


def saved(model, path):
    save_model(model, path)
    return str(path)


@dataclass
class Swap(Pass):
    """Turns the first node of one operator into another."""

    name: ClassVar[str] = "swap"
    old: str = "Neg"
    new: str = "Abs"

    def run(self, model, context):
        for node in model.graph:
            if node.op_type == self.old:
                node.op_type = self.new
                context.statistics["swapped"] += 1
                return True
        return False


@dataclass
class Tunable(Pass):
    """Does nothing, and has an option of each type."""

    name: ClassVar[str] = "tunable"
    count: int = 1
    ratio: float = 0.5
    is_eager: bool = False
    label: str | None = None
    mode: Literal["fast", "exact"] = "fast"

    def run(self, model, context):
        return False


class Calls(Pass):
    """Calls a function, whose answer says whether it changed the model."""

    name = "calls"

    def __init__(self, function):
        self.function = function

    def run(self, model, context):
        return self.function(model, context)


def reporting(**fields):
    """A pass that reports one diagnostic."""
    return Calls(lambda model, context: context.report(Diagnostic(**fields)))
