"""What a result claims, and what it does not."""

import random

import pytest
from cli.support import ended_run, result

from rl_cli.tools.monitor import Monitor
from rl_cli.tools.selection import choose_run
from rl_cli.trainer.played import Played
from rl_cli.trainer.result import Evaluation, compare
from rl_cli.trainer.scorings import note_scoring
from rl_cli.trainer.verdict import judge, survives_picking


def episode(correct, any_format=None, reply=None, cut_off=False, expected=None):
    rewards = {"correct": correct} | ({} if any_format is None else {"any_format": any_format})
    return Played([], [], reply or str(random.random()), correct, rewards, None, cut_off, 1, 1, expected)


def model(right, right_in_any_format=None, **facts):
    lenient = [None if right_in_any_format is None else n < right_in_any_format for n in range(100)]
    return Evaluation([episode(n < right, lenient[n], **facts) for n in range(100)], [])


def test_a_gain_in_format_alone_is_called_that():
    found = compare(model(5, 40), model(40, 40))
    assert (found["verdict"], found["skill"]["verdict"]) == ("improved", "no_detectable_change")
    assert (found["skill"]["gain"], found["format"]["gain"]) == (0, pytest.approx(0.35))
    assert "only have learned the format" in found["caveats"][0]


def test_skill_and_format_add_up_to_the_gain():
    found = compare(model(10, 30), model(60, 65))
    assert (found["skill"]["gain"], found["format"]["gain"]) == (pytest.approx(0.35), pytest.approx(0.15))
    assert (found["gain"], found["caveats"]) == (pytest.approx(0.5), [])
    assert compare(model(10), model(60))["skill"] is None


def test_a_constant_answer_and_mere_brevity_are_pointed_out():
    assert "constant answer" in compare(model(0), model(25, reply="ACT"))["caveats"][0]
    assert "brevity" in compare(model(0, cut_off=True), model(25))["caveats"][0]


def test_without_a_lenient_reward_the_tasks_answers_still_show_format_and_guessing():
    before, after = model(0, reply="The team is Billing.", expected="Billing"), model(60, expected="Billing")
    in_format, guessing = compare(before, after)["caveats"]
    assert "100% of the replies gave the answer" in in_format
    assert "Always answering 'Billing'" in guessing


def test_pass_at_k_counts_a_task_with_any_right_try():
    def tries(solved):
        return [[episode(False), episode(n < solved), episode(False)] for n in range(100)]

    before, after = Evaluation(model(5).episodes, tries(50)), Evaluation(model(45).episodes, tries(50))
    found = compare(before, after)["pass_at_k"]
    assert (found["k"], found["baseline"], found["final"]) == (3, 0.5, 0.5)
    assert found["verdict"] == "no_detectable_change"


def unchanged_model(rng, chances):
    return [float(rng.random() < chance) for chance in chances]


def task_chances(rng, count, shape):
    return [rng.betavariate(*shape) for _ in range(count)]


@pytest.mark.parametrize(("tasks", "shape"), [(30, (1, 1)), (100, (0.3, 3)), (256, (0.1, 0.1))])
def test_no_real_change_is_seldom_called_improved_even_as_the_best_of_ten(tasks, shape):
    """The best on validation goes to test. A user who picks on test instead is warned."""
    rng, trials = random.Random(tasks), 200
    by_validation = picked_on_test = flattered = 0
    for _ in range(trials):
        validation, test = (task_chances(rng, tasks, shape) for _ in range(2))
        runs = [(sum(unchanged_model(rng, validation)), unchanged_model(rng, test)) for _ in range(10)]
        base = unchanged_model(rng, test)
        by_validation += judge(base, max(runs, key=lambda run: run[0])[1])["verdict"] == "improved"
        best = judge(base, max((run[1] for run in runs), key=sum))
        flattered += best["verdict"] == "improved"
        picked_on_test += survives_picking(best["gain"], best["gain_interval"][0], 10)
    assert by_validation <= 0.05 * trials
    assert picked_on_test <= 0.05 * trials
    assert flattered > picked_on_test


def test_test_scores_play_no_part_in_the_choice_of_a_run():
    lucky = ended_run(result("test", 0.1, 0.9) | {"validation": result("validation", 0.1, 0.4)})
    better = ended_run(result("test", 0.1, 0.2) | {"validation": result("validation", 0.1, 0.5)})
    assert choose_run([better, lucky]) == better


def test_a_result_says_how_often_its_test_set_was_scored():
    run = ended_run(result("test", 0.1, 0.16))
    run.update_spec(hashes={"test": "ours"})
    assert Monitor(sees_test=True).rl_get_results(run.id)["caveats"] == []
    for test in ["ours"] * 7 + ["another"]:
        note_scoring(test, "some/model")
    results = Monitor(sees_test=True).rl_get_results(run.id)
    assert results["times_scored"] == 7
    assert "best of 7" in results["caveats"][0]
