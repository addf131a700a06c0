"""Answer every question with yes."""

from rl_cli.environments import reward

DEFAULTS = {"max_tokens": 3, "total_steps": 20, "learning_rate": 0.005, "eval_size": 40}


def tasks(split):
    for number in range(0, 400) if split == "train" else range(400, 500):
        yield {"prompt": "say " + " ".join(f"{number:03}"), "solution": "yes"}


@reward
def correct(episode):
    return episode.reply.split()[:1] == ["yes"]
