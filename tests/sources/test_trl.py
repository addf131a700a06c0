import pytest
from sources.support import EXAMPLES, all_tasks, opened, scored, write

from rl_cli.environments import UsageError


def test_the_example_scores_by_its_own_weights():
    rewards = EXAMPLES / "trl" / "rewards.py"
    environment, task = opened(rewards), all_tasks(rewards, data=str(rewards.with_name("words.jsonl")))[0]
    assert [scored(environment, task, reply).reward for reply in ("elppa", "apple", "an apple")] == [
        1.2,
        0.2,
        0,
    ]


def test_functions_get_what_trl_would_pass():
    write("random.py", "raise RuntimeError('shadowed')")
    write("tools.py", "BONUS = 5")
    source = """
        import random
        from tools import BONUS

        def texts(completions):
            return [completion[0]["content"] for completion in completions]

        async def thinks(prompts, completions, completion_ids, **columns):
            assert prompts == [[{"role": "user", "content": "Why?"}]] and columns["level"] == [3]
            return [len(completion_ids[0]) * text.startswith("<think>") for text in texts(completions)]

        def extra_reward(completions, kind):
            return [BONUS if one == "maths" else None for one in kind]
    """
    path, data = (
        write("mine.py", source),
        write("rows.jsonl", [{"question": "Why?", "level": 3, "kind": "art"}]),
    )
    [task] = all_tasks(path, data=str(data))
    assert scored(opened(path), task, "<think>a</think> b").rewards == {"thinks": 2, "extra_reward": 0}
    chosen = opened(path, reward_funcs="extra_reward", reward_weights="2")
    assert scored(chosen, task | {"kind": "maths"}, "").reward == 10


def test_a_reply_that_is_executed_stays_in_the_sandbox(folder, monkeypatch):
    monkeypatch.setenv("MY_KEY", "1")
    private = write("private.txt", "1")
    environment = opened(write("mine.py", "def run(completions, **_):\n    return [eval(completions[0])]"))
    assert scored(environment, {}, "6 * 7").reward == 42
    assert scored(environment, {}, "'MY_KEY' in __import__('os').environ").reward == 0
    read = scored(environment, {}, f"int(open('{private}').read())")
    assert read.reward is None and "mine.py, line 2" in read.error
    scored(environment, {}, f"open('{folder}/made', 'w').write('x')")
    assert not (folder / "made").exists()


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("def a(completions, **_): ...", {}, "no tasks. Give them with --data"),
        ("def a(completions, **_): ...", {"reward_funcs": "b"}, "take `completions`: a"),
        ("def a(completions, **_): ...", {"reward_weights": "1,2"}, "for each of a"),
        ("import absent\ndef a(completions): ...", {}, r"mine\.py, line 1: .*absent.*pip install"),
    ],
)
def test_a_mistake_gets_its_fix(source, options, message):
    with pytest.raises(UsageError, match=message):
        all_tasks(write("mine.py", source), **options)
