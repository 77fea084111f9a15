"""The table of places that hold a size is complete, by ONNX's own schemas."""

import re

import onnx

from onnx_mend.passes.sizes.slots import NO_SIZES, PLACES

INTEGERS = (onnx.defs.OpSchema.AttrType.INT, onnx.defs.OpSchema.AttrType.INTS)
SCHEMAS = [it for it in onnx.defs.get_all_schemas_with_history() if not it.domain]


def integer_places(schema):
    allowed = {it.type_param_str: it.allowed_type_strs for it in schema.type_constraints}
    for operand in schema.inputs:
        types = allowed.get(operand.type_str, [operand.type_str])
        if all(re.search(r"int(32|64)\)", text) for text in types):
            yield operand.name
    yield from (name for name, it in schema.attributes.items() if it.type in INTEGERS)


def test_each_integer_of_each_operator_is_listed():
    missing = {
        (schema.name, name)
        for schema in SCHEMAS
        for name in integer_places(schema)
        if name not in NO_SIZES and name not in [it.name for it in PLACES.get(schema.name, ())]
    }
    assert missing == set()


def test_each_listed_place_exists():
    known = {
        (schema.name, name)
        for schema in SCHEMAS
        for name in (*schema.attributes, *(it.name for it in schema.inputs))
    }
    operators = {schema.name for schema in SCHEMAS}
    listed = {(op, it.name) for op, places in PLACES.items() if op in operators for it in places}
    assert listed - known == set()
