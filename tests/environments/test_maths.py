"""The maths verifier. The scores in math_cases.jsonl, like those below, are model-labelled."""

import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import psutil
import pytest

from rl_cli.environments import UsageError, check_math_answers, final_answer, has_box, read_rows, verify_math

CASES = list(read_rows(Path(__file__).with_name("math_cases.jsonl")))


def box(text):
    return f"\\boxed{{{text}}}"


@pytest.mark.parametrize("case", CASES, ids=[case["kind"] for case in CASES])
def test_labelled_case(case):
    assert verify_math(case["response"], case["answer"]) == case["score"]


@pytest.mark.parametrize(
    "reply",
    [
        "6 * 7 = 42\n#### 42",
        "The answer is 42",
        "So the answer is 42. I hope that helps with 3 more!",
        "Final Answer: 42 bolts",
        "**Final Answer:** $42",
        "**Answer**: **42**.",
        "### Final Answer\n\n42",
        "The final answer is:\n\\[\n42\n\\]",
        "The answer is \\(42\\).",
        "The answer is $42.00, because 6 * 7 = 42.",
        "The answer is 42 apples in total!",
        "The answer is 41. No, the count was off. The answer is 42.",
        "It is not 41, so the answer is 42.",
        "#### 1. Multiply\nSix sevens.\n#### 42",
        "\\boxed{42} and then \\boxed{4",
        "\\boxed{42} \\boxed{42.0}",
        "\\boxed{\\boxed{42}}",
        "}} \\fbox{42}",
        "First \\boxed{6}, which times seven gives \\boxed{42}.",
    ],
)
def test_an_answer_given_outright_counts(reply):
    assert verify_math(reply, 42)


@pytest.mark.parametrize(
    "reply",
    [
        "She has 42 apples.",
        "42",
        "The answer is not 42.",
        "The answer is 41 or 42.",
        "The answer is 42 or 41.",
        "The answer is 42 or more.",
        "The answer is 42, 43, 44",
        "The answer is 42?",
        "The answer is 42.5",
        "The answer is less than 42.",
        "If the answer is 42, we are done.",
        "I don't think the answer is 42.",
        "#### 42. Add the costs\nThey come to a lot.",
        "The answer is 42. \\boxed{41}",
        "\\boxed{41} apples or \\boxed{42} apples",
        "$\\boxed{41}$, $\\boxed{42}$, $\\boxed{42}$",
        "\\[\\boxed{41}\\]\n\\[\\boxed{42}\\]",
        "\\boxed{41} \\quad \\text{or} \\quad \\boxed{42}",
        "\\boxed{42",
        "<think>done</think>\\boxed{42}<think>but wait",
    ],
)
def test_a_mention_or_a_hedge_does_not(reply):
    assert not verify_math(reply, 42)


@pytest.mark.parametrize(
    ("given", "gold", "equal"),
    [
        (r"8 \text{ million}", "8,000,000", True),
        (r"1,\!000", "1000", True),
        (r"-\$5", "-5", True),
        (r"\$-5", "-5", True),
        (r"-4\frac12", "-4.5", True),
        ("4 1/2", "9/2", True),
        ("41/2", "20.5", True),
        ("2½", "2.5", True),
        ("１２", "12", True),
        ("1e-7", 1e-7, True),
        (r"2.6 \times 10^{3}", "2600", True),
        ("5kg", "5", True),
        (r"60 \text{ km/h}", "60", True),
        (r"20^{\circ}\text{C}", "20", True),
        ("x = 5", "5", True),
        ("x = 5", "y = 5", False),
        (r"35\%", "0.35", True),
        (r"0.35\%", "35", False),
        ("0.333333", "1/3", False),
        ("3.141593", r"\pi", False),
        ("2x", "2", False),
        ("2 x", "2", False),
        ("3i", "3", False),
        ("5!", "5", False),
        ("5^2", "5", False),
        ("1,2", "12", False),
        ("1 2", "2", False),
        (r"5 \text{ squared}", "5", False),
        (r"\text{not } 5", "5", False),
        (r"5 \text{ and a half}", "5", False),
        (r"\sqrt{2} \text{ million}", r"\sqrt{2}", False),
        ("4:30", "2:15", False),
        (r"4:30 \text{ p.m.}", "4:30 PM", True),
        ("4 am", "4 pm", False),
        (r"\text{Evelyn}", "evelyn", True),
        (r"\textbf{(C)}", "C", True),
        ("2^{10}", "1,024", True),
        (r"\sqrt{16} \text{ cm}", "4", True),
        ("3 + 4 = 7", "7", True),
        (r"\frac{1}{\sqrt{2}}", r"\frac{\sqrt2}{2}", True),
        (r"2 \text{ or } 3", "3, 2", True),
        ("(2, 1)", "(1, 2)", False),
        (r"(-\infty, 3]", "(−∞, 3]", True),
        (r"\begin{pmatrix} 1 \\ 2/4 \end{pmatrix}", r"\begin{pmatrix} 1 \\ \frac12 \end{pmatrix}", True),
        (r"\nonsense{ 7 ) (", "7", False),
        (r"\nonsense ) 7 (", "7", False),
    ],
)
def test_equality(given, gold, equal):
    assert verify_math(box(given), gold) is equal


def test_any_spelling_of_a_number_equals_it_and_no_neighbour():
    rng = random.Random(0)
    for _ in range(1000):
        cents = rng.randrange(10 ** rng.randint(1, 25))
        whole, part = divmod(cents, 100)
        grouped = f"{whole:,}".replace(",", rng.choice([",", "{,}", r"\,", ""]))
        body = rng.choice(
            [f"{grouped}.{part:02}", rf"\dfrac{{{cents}}}{{100}}", f"{cents}e-2", f"{cents}/100"]
        )
        sign = rng.choice(["", "-", "−"])
        text = sign + rng.choice(["", r"\$", "€"]) + body + rng.choice(["", " eggs", r"\text{ m}^2", "."])
        value = Fraction(-cents if sign else cents, 100)
        assert verify_math(box(text), str(value)), text
        assert not verify_math(box(text), str(value + Fraction(1, 10**9))), text


def test_extraction_survives_any_text():
    rng = random.Random(0)
    pieces = [
        "\\boxed{",
        "{",
        "}",
        "\\",
        "####",
        "answer is",
        "\n",
        " ",
        "1",
        "/0",
        ".",
        ",",
        "\\frac",
        "√",
        "$",
    ]
    for _ in range(3000):
        reply = "".join(rng.choices(pieces, k=rng.randint(0, 12)))
        final_answer(reply)
        assert final_answer(reply + " \nAll things considered it comes to \\boxed{7}") == "7", reply


@pytest.mark.parametrize(
    "piece",
    ["\\boxed{", "\\boxed{1}", "{", "}", "#### ", "#### x\n", "answer is ", " ", "\\boxed ", "1,", ".*"],
)
def test_time_is_linear_in_the_length_of_the_reply(piece):
    run = piece * (100_000 // len(piece))
    started = time.process_time()
    for reply in (run + "x", box(run), "The answer is 1" + run + "x", run + "1" + "}" * 15_000):
        final_answer(reply)
    assert time.process_time() - started < 5


def test_a_box_inside_thinking_is_no_box():
    assert has_box(box(3))
    assert not has_box("<think>\\boxed{3}</think>3, to go in \\boxed{}")


def test_it_works_from_several_threads():
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda n: verify_math(box(rf"\sqrt{{{(n + 1) ** 2}}}"), 4), range(8))
    assert list(verdicts) == [n == 3 for n in range(8)]


@pytest.mark.parametrize("gold", ["", None, r"\frac{1}{2", "7" * 600])
def test_a_gold_that_no_reply_could_match_is_refused(gold):
    with pytest.raises(UsageError, match="Task 3: The gold answer"):
        check_math_answers([18, r"2\sqrt{3}", gold])


def test_the_worker_starts_only_for_symbols_and_goes_with_a_killed_parent(tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit('the wrong random')")
    script = r"""
import psutil, sys
from rl_cli.environments import verify_math
assert verify_math(r"\boxed{\$1,000.50}", "2001/2") and not verify_math(r"\boxed{3}", 4)
assert not psutil.Process().children() and "sympy" not in sys.modules
assert verify_math(r"\boxed{\sqrt{4}}", 2) and verify_math(r"\boxed{\sqrt{9}}", 3)
print(*[child.pid for child in psutil.Process().children()], flush=True)
input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-P", "-c", script], cwd=tmp_path, **pipes) as parent:
        worker = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    deadline = time.monotonic() + 10
    with pytest.raises(psutil.NoSuchProcess):
        while time.monotonic() < deadline:
            if worker.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(worker.pid)
            time.sleep(0.05)


def test_the_worker_starts_when_answers_that_need_it_are_loaded():
    script = r"""
import psutil
from rl_cli.environments import check_math_answers
for answers in ([18, "1/2"], [r"2\sqrt{2}", "x + 1"]):
    check_math_answers(answers)
    print(len(psutil.Process().children()))
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", script], text=True).split() == ["0", "1"]


def test_a_broken_verifier_is_an_error_and_not_a_wrong_answer(tmp_path, monkeypatch):
    (tmp_path / "math_verify.py").write_text("raise ImportError('half installed')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    script = r"from rl_cli.environments import verify_math; verify_math(r'\boxed{\sqrt{4}}', 2)"
    result = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True)
    assert "Failure: The maths verifier's process failed" in result.stderr
    assert "half installed" in result.stderr


@pytest.mark.parametrize(
    ("given", "gold", "right"),
    [
        ("9 + 11", "20", False),
        (r"992 \times 176", "174592", False),
        ("(30-2)*2", "56", False),
        ("9 + 11 = 20", "20", True),
        (r"2 \times 10^{3}", "2000", True),
        (r"3 + 2\sqrt{2}", r"2\sqrt{2} + 3", True),
    ],
)
def test_a_sum_left_undone_is_no_answer_to_a_number(given, gold, right):
    assert verify_math(rf"\boxed{{{given}}}", gold) == right
