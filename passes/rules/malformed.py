"""Rules for files that do not load."""

from onnx_mend.passes.rules.rule import Rule, common, rare

FEWEST_TYPE_CHANGES = Rule(
    "fewest-type-changes",
    "a value is rounded to a type that it fits, or cast back to one that the file demands",
    rivals=(rare("a source that rounded at another node, or whose declared type is the fault"),),
    example="a float64 0.1 that divides a float32 tensor becomes float32",
)
AS_TRUTH_VALUES = Rule(
    "as-truth-values",
    "arithmetic on booleans, and logic on integers, works on truth values",
    rivals=(rare("a source that counts its masks, or that combines bits"),),
    example="Add(true, true) gives true, and And(2, 4) gives true",
    is_opt_in=True,
)
AS_NUMBERS = Rule(
    "as-numbers",
    "arithmetic on booleans counts them, and logic on integers works bit by bit",
    rivals=(rare("a source that adds masks as PyTorch does, or that calls logical_and"),),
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
    "integers are made floats before a Div that is then rounded, and before a float power",
    rivals=(rare("a source that truncated towards zero first"),),
    example="Floor(Div(-7, 2)) gives -4, and Pow(4, -0.5) gives 0.5",
)
INPUT_HOLDS = Rule(
    "input-holds",
    "of an attribute and the input that replaced it in a later opset, the input holds",
    rivals=(rare("an input that was added by mistake"),),
    example="ReduceMean<axes=[1]>(x, [2]) reduces axis 2",
    is_opt_in=True,
)
ATTRIBUTE_HOLDS = Rule(
    "attribute-holds",
    "of an attribute and the input that replaced it in a later opset, the attribute holds",
    rivals=(rare("an attribute that was left behind"),),
    example="ReduceMean<axes=[1]>(x, [2]) reduces axis 1",
    is_opt_in=True,
)
KNOWN_DOMAIN = Rule(
    "known-domain",
    "an operator that the default domain lacks is the one of that name in a known domain",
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
    "where only a type is too new for the opset, the nodes were written for that opset",
    rivals=(
        common("an opset that was lowered by hand, past a change of meaning that no node shows"),
    ),
    example="beside an int64 Clip at opset 11, Softmax(axis=1) keeps the meaning of opset 11",
)
UPDATE_IN_PLACE = Rule(
    "update-in-place",
    "a value that is computed from an earlier one of its name replaces that for later readers",
    rivals=(
        rare("two values that got one name by chance, with a later reader that meant the first"),
    ),
    example="a = Conv(x), a = Relu(a), y = Add(a, a) adds the results of the Relu",
)
LAST_DEFINITION = Rule(
    "last-definition",
    "of two different values with one name, a reader means the last one before it",
    rivals=(rare("a reader that means the first"),),
    example="a = Relu(x), a = Tanh(x), y = Neg(a) negates the Tanh",
    is_opt_in=True,
)
FIRST_DEFINITION = Rule(
    "first-definition",
    "of two different values with one name, every reader means the first",
    rivals=(rare("a reader that means the last one before it"),),
    example="a = Relu(x), a = Tanh(x), y = Neg(a) negates the Relu",
    is_opt_in=True,
)
