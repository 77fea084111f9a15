"""Rules for files that do not load."""

from onnx_mend.passes.rules.rule import Rule, common, rare

FEWEST_TYPE_CHANGES = Rule(
    "fewest-type-changes",
    "a value may be rounded to a type that it fits, or cast back to the required type",
    rivals=(rare("the rounding at another node, or a wrongly declared type"),),
    example="a float64 0.1 that divides a float32 tensor becomes float32",
)
AS_TRUTH_VALUES = Rule(
    "as-truth-values",
    "arithmetic on booleans and logic on integers treat their operands as true or false",
    rivals=(rare("a sum that counts masks, or a bitwise operation"),),
    example="Add(true, true) gives true, and And(2, 4) gives true",
    is_opt_in=True,
)
AS_NUMBERS = Rule(
    "as-numbers",
    "arithmetic treats booleans as 0 and 1, and logic on integers works bit by bit",
    rivals=(rare("masks that are added as in PyTorch, or a call of logical_and"),),
    example="Add(true, true) gives 2, and And(2, 4) gives 0",
    is_opt_in=True,
)
SIGNED_ZERO_POINT = Rule(
    "signed-zero-point",
    "a zero point that could be int8 or uint8 is int8",
    rivals=(rare("an unsigned quantisation, as after a Relu"),),
    example="with scale 1 and zero point 0, -100 stays and 200 becomes 127",
    is_opt_in=True,
)
UNSIGNED_ZERO_POINT = Rule(
    "unsigned-zero-point",
    "a zero point that could be int8 or uint8 is uint8",
    rivals=(rare("a symmetric quantisation"),),
    example="with scale 1 and zero point 0, 200 stays and -100 becomes 0",
    is_opt_in=True,
)
TRUE_DIVISION = Rule(
    "true-division",
    "a Div or a mean of integers whose result is read as a float keeps its fraction",
    rivals=(rare("an integer division, after which a Cast was lost"),),
    example="7/2 gives 3.5",
    is_opt_in=True,
)
INTEGER_DIVISION = Rule(
    "integer-division",
    "a Div or a mean of integers whose result is read as a float drops its fraction",
    rivals=(rare("a true division, before which the Casts were lost"),),
    example="7/2 gives 3.0",
    is_opt_in=True,
)
EVIDENT_FRACTION = Rule(
    "evident-fraction",
    "integers are cast to float before a Div whose result is rounded, or a float power",
    rivals=(rare("a division that truncates towards zero first"),),
    example="Floor(Div(-7, 2)) gives -4, and Pow(4, -0.5) gives 0.5",
)
INPUT_HOLDS = Rule(
    "input-holds",
    "the input is right where a node has both an attribute and the input that replaced it",
    rivals=(rare("an input that was added by mistake"),),
    example="ReduceMean<axes=[1]>(x, [2]) reduces axis 2",
    is_opt_in=True,
)
ATTRIBUTE_HOLDS = Rule(
    "attribute-holds",
    "the attribute is right where a node has both an attribute and the input that replaced it",
    rivals=(rare("an attribute that was left behind"),),
    example="ReduceMean<axes=[1]>(x, [2]) reduces axis 1",
    is_opt_in=True,
)
KNOWN_DOMAIN = Rule(
    "known-domain",
    "an operator that standard ONNX lacks is the operator of that name in a known domain",
    rivals=(rare("a plug-in of the same name, for another runtime"),),
    example="FastGelu without a domain becomes com.microsoft's",
)
EARLIER_OPSET = Rule(
    "earlier-opset",
    "a node whose meaning changed between two possible opsets has the earlier meaning",
    rivals=(rare("a node that was written for the later opset"),),
    example="Softmax(axis=1) of [n,c,h,w] sums over c, h and w",
    is_opt_in=True,
)
LATER_OPSET = Rule(
    "later-opset",
    "a node whose meaning changed between two possible opsets has the later meaning",
    rivals=(rare("a node that was written for the earlier opset"),),
    example="Softmax(axis=1) of [n,c,h,w] sums over c",
    is_opt_in=True,
)
DECLARED_OPSET = Rule(
    "declared-opset",
    "the nodes were written for the declared opset, although one type needs a later one",
    rivals=(
        common("an opset that was lowered by hand, past a change of meaning that no node shows"),
    ),
    example="beside an int64 Clip at opset 11, Softmax(axis=1) keeps the meaning of opset 11",
)
UPDATE_IN_PLACE = Rule(
    "update-in-place",
    "a value that is computed from an earlier value of the same name replaces it",
    rivals=(rare("two values that share a name by chance, and a later node that needs the first"),),
    example="a = Conv(x), a = Relu(a), y = Add(a, a) adds the results of the Relu",
)
LAST_DEFINITION = Rule(
    "last-definition",
    "a name that is defined twice refers to its latest definition before each use",
    rivals=(rare("a node that needs the first definition"),),
    example="a = Relu(x), a = Tanh(x), y = Neg(a) negates the Tanh",
    is_opt_in=True,
)
FIRST_DEFINITION = Rule(
    "first-definition",
    "a name that is defined twice always refers to its first definition",
    rivals=(rare("a node that needs the latest definition"),),
    example="a = Relu(x), a = Tanh(x), y = Neg(a) negates the Relu",
    is_opt_in=True,
)
