"""Turns the outcomes of a sweep into what `check --target` knows."""

import bisect
import dataclasses
import itertools
import json
import re
import zlib
from collections import Counter, defaultdict

import onnx

from benchmarks.operator_sweep.cases import STATIC
from benchmarks.operator_sweep.judging import REFUSED, RIGHT
from onnx_mend.passes.lowering.base import MINIMUM_OPSET
from onnx_mend.passes.targets.measured import ANY_OPERATOR, FORMAT_VERSION, Fault, measured_file
from onnx_mend.passes.targets.traits import EMPTY

_MOST_TRAITS = 3
_FOLDS = 5
_PROBES = 8


def learn(target, modules, outcomes, cases):
    """Writes the target's file, and prints how well its faults name unseen misses."""
    mended = [it for it in outcomes if it.is_mended and it.stage not in ("repair", REFUSED)]
    plain = [it for it in outcomes if not it.is_mended]
    needed = {case.operator for case in cases if case.variant == STATIC}
    if any(needed - {it.operator for it in outcomes if it.is_mended == side} for side in (0, 1)):
        raise SystemExit("--learn needs a case of each operator, with and without --as-they-are")
    first_opsets = _first_opsets(modules, cases)
    plain = [it for it in plain if it.opset >= first_opsets.get(it.operator, 0)]
    right = [it for it in mended + plain if it.stage == RIGHT]
    compiled = [it for it in mended + plain if it.stage in (RIGHT, "run", "values")]
    uncompiled = sorted(_suspects(plain, "compile") - _operators(compiled))
    data = {
        "format": FORMAT_VERSION,
        "version": modules.version,
        "onnx": onnx.__version__,
        "cases": Counter(it.variant if it.is_mended else "as they are" for it in outcomes),
        "right": sorted(_operators(right)),
        "right_types": sorted({name for it in right for name in it.types}),
        "unlowered": [
            it for it in uncompiled if not _lowered_case(modules, it.rpartition(".")[2], cases)
        ],
        "first_opsets": first_opsets,
        "faults": [dataclasses.asdict(fault) for fault in faults_of(mended)],
    }
    text = json.dumps(data, indent=1)
    flat = re.sub(r'\{\s+"operator"[^}]*\}', lambda fault: json.dumps(json.loads(fault[0])), text)
    measured_file(target).write_text(flat + "\n", encoding="utf-8")
    print("\nmisses that faults learnt without them name: {} of {}".format(*_held_out(mended)))


def _operators(outcomes):
    return {operator for it in outcomes for operator, *_ in it.forms}


def _suspects(outcomes, stage):
    return _operators(it for it in outcomes if it.stage == stage and len(it.forms) == 1)


def _lowered_case(modules, operator, cases):
    """A model of the operator that the front end takes. A sweep may have met only one case."""
    models = [it.model for it in cases if (it.operator, it.variant) == (operator, STATIC)]
    return next(filter(modules.is_lowered, models[:: len(models) // _PROBES + 1]), None)


def _first_opsets(modules, cases):
    """Offers the front end each operator that it lowers under older and older opsets."""
    found = {}
    for operator in sorted({case.operator for case in cases if case.variant == STATIC}):
        opsets = [n for n in range(1, MINIMUM_OPSET + 1) if onnx.defs.has(operator, n)]
        model = _lowered_case(modules, operator, cases) if opsets else None
        if model and not modules.is_lowered(model, opsets[0]):
            first = bisect.bisect(
                opsets, False, key=lambda n, model=model: modules.is_lowered(model, n)
            )
            if first < len(opsets):
                found[operator] = opsets[first]
    return found


def faults_of(outcomes):
    """Few faults with few traits, which cover every miss and as few right cases as possible."""
    passed = defaultdict(list)
    for index, it in enumerate(outcomes):
        for operator, *traits in it.forms if it.stage == RIGHT else ():
            for key in (operator, ANY_OPERATOR):
                passed[key].append((index, set(traits)))

    def count_passed(operator, traits):
        return len({index for index, seen in passed[operator] if seen.issuperset(traits)})

    covers = defaultdict(set)
    for index, it in enumerate(outcomes):
        if it.stage != RIGHT:
            for operator, traits in _explanations(it):
                covers[operator, traits, it.stage].add(index)
    costs = {key: count_passed(*key[:2]) for key in covers}
    left, faults = set().union(*covers.values()), []
    while left:
        useful = (key for key in sorted(covers) if covers[key] & left)
        best = min(useful, key=lambda key: (costs[key], -len(covers[key] & left), *_doubt(key[1])))
        faults.append(Fault(*best, len(covers[best]), costs[best]))
        left -= covers[best]
    return sorted(faults, key=lambda fault: (fault.operator, fault.traits))


def _doubt(traits):
    """Among equally good explanations an empty tensor is the likeliest, and then the shortest."""
    return EMPTY not in traits, len(traits)


def _explanations(miss):
    """Forms that may be to blame: those of the operator that is named, or that is tested."""
    named = re.findall(r'"onnx\.(\w+)"', miss.detail)
    blamed = [form for form in miss.forms if form[0] in named]
    if not blamed and any(EMPTY in form for form in miss.forms):
        yield ANY_OPERATOR, (EMPTY,)  # or a form that every real model has would take the blame
        return
    tested = [form for form in miss.forms if form[0] == miss.operator]
    for operator, *traits in blamed or tested or miss.forms:
        for size in (*range(_MOST_TRAITS + 1), len(traits)):
            yield from ((operator, chosen) for chosen in itertools.combinations(traits, size))


def _held_out(outcomes):
    """Learns from all folds but one, and counts the misses of that one which a fault applies to."""
    named = total = 0
    for fold in range(_FOLDS):
        unseen = {it.name for it in outcomes if zlib.crc32(it.name.encode()) % _FOLDS == fold}
        faults = faults_of([it for it in outcomes if it.name not in unseen])
        for it in outcomes:
            if it.name in unseen and it.stage != RIGHT:
                total += 1
                named += any(f.applies_to(op, set(t)) for f in faults for op, *t in it.forms)
    return named, total
