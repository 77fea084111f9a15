"""A healthy model that is broken in any of the known ways gets its results back."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import onnx_mend
from onnx_mend.passes.malformed.types.labelling import LabellingProblem
from onnx_mend.passes.opsets import upgrades
from tests.malformed import damage
from tests.malformed.judge import ASKED, RIGHT, copy_of, judge, results_of
from tests.malformed.support import X, on_x
from tests.malformed.trials import exported, outcomes_for, outcomes_of, tally
from tests.shapes.test_conformance import cases
from tests.strategies import dynamic_graphs, seeded

SEEDS = st.integers(0, 2**16)
OPERATOR_SHARE = 40


def feeds_of(graph):
    return graph.feeds(dict(zip(graph.dim_names, (3, 4, 5, 6))))


def test_each_damage_of_a_generated_graph():
    outcomes = []

    @seeded(15)
    @given(dynamic_graphs(), SEEDS)
    def break_and_mend(graph, seed):
        found = outcomes_for(graph.proto, feeds_of(graph), random.Random(seed))
        assert tally([("graph", found)])[1] == {}
        outcomes.extend(found.items())

    break_and_mend()
    mended = {name for name, outcome in outcomes if outcome in (RIGHT, ASKED)}
    assert mended >= {it.__name__ for it in damage.DAMAGES} - {"left_at_float32"}


@seeded(25)
@given(dynamic_graphs(), SEEDS)
def test_several_damages_at_once(graph, seed):
    dice, feeds, broken = random.Random(seed), feeds_of(graph), copy_of(graph.proto)
    for harm in (
        damage.double_constants,
        damage.int32_indices,
        damage.untyped_outputs,
        dice.choice([damage.updates_in_place, damage.repeated_nodes, damage.unsorted_nodes]),
        damage.shared_names,
        damage.new_ir_version,
        damage.missing_import,
    ):
        harm(broken, dice)
    assert judge(graph.proto, broken, feeds, results_of(graph.proto, feeds)) in (RIGHT, ASKED)


def test_a_share_of_the_operator_cases():
    small = sorted((it for it in cases() if len(it.model.graph.node) < 9), key=lambda it: it.name)
    chosen = random.Random(0).sample(small, OPERATOR_SHARE)
    counts, faults = tally((case.name, outcomes_of(case)) for case in chosen)
    # An `invalid` result is one that verification rejects: docs/malformed.md lists their causes.
    assert {key: it for key, it in faults.items() if not it.startswith("invalid")} == {}
    assert sum(found[RIGHT] for found in counts.values()) > 20 * len(faults) + 100


def test_no_operator_case_is_taken_for_malformed():
    for case in cases()[::5]:
        result = onnx_mend.run_passes(exported(case)[0], "mend-structure,mend-opset,mend-types")
        assert result.diagnostics == [], case.name


def test_the_judge_sees_a_wrong_repair(monkeypatch):
    healthy, broken = (on_x("y = Clip<min=0.0>(x)", opset=opset) for opset in (10, 13))
    arguments = healthy, broken, {"x": X}, results_of(healthy, {"x": X})
    assert judge(*arguments) == RIGHT
    monkeypatch.setitem(upgrades.MOVED_ATTRIBUTES, "Clip", (11, ("max", "min")))
    assert judge(*arguments) == "wrong: other results"


@pytest.mark.parametrize("seed", range(40))
def test_two_labels_are_solved_optimally(seed):
    dice, names = random.Random(seed), "abcdefg"
    problem = LabellingProblem(
        {name: {0: dice.randint(0, 9), 1: dice.randint(0, 9)} for name in names}
    )
    for _ in range(5):
        up, down = dice.randint(0, 6), dice.randint(0, 6)
        cost = lambda a, b, up=up, down=down: up * (a < b) + down * (a > b)  # noqa: E731
        problem.pairs.append((*dice.sample(names, 2), cost))
        problem.sets.append((dice.sample(names, 3), dice.randint(0, 4)))
    choices = (dict(zip(names, it)) for it in itertools.product((0, 1), repeat=len(names)))
    solved = problem.solve({name: dice.randint(0, 1) for name in names})
    assert problem.cost(solved) == min(map(problem.cost, choices))
