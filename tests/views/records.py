"""Records as a trainer writes them."""


def step_line(step, reward=None, **figures):
    reward = step % 10 / 10 if reward is None else reward
    return {
        "step": step,
        "reward": reward,
        "accuracy": reward,
        "rewards": {"correct": reward},
        "cut_off": 0.0,
        "errors": 0,
        "useful_groups": 0.5,
        "entropy": 1.0,
        "num_completion_tokens": 600,
        "longest_episode": 12,
        "loss": 0.0,
        "seconds": 0.5,
    } | figures


def eval_line(step, split, score):
    figures = {"reward": score, "accuracy": score, "rewards": {"correct": score}, "cut_off": 0.0, "errors": 0}
    return {"step": step, "split": split, "tasks": 200} | figures


def episode(step, split, prompt, reply, reward):
    return {
        "step": step,
        "split": split,
        "messages": [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}],
        "reward": reward,
        "rewards": {} if reward is None else {"correct": reward},
        "error": "it broke" if reward is None else None,
    }


def take_steps(run, steps, **figures):
    run.append("episodes.jsonl", (episode(n, "train", f"question {n}", f"answer {n}", 1.0) for n in steps))
    run.append("metrics.jsonl", (step_line(n, **figures) for n in steps))
    run.update_status(step=steps[-1], seconds_left=75)


def cut_back(run, step):
    """As resuming does, to a checkpoint of this step."""
    for name in ("metrics.jsonl", "evals.jsonl", "episodes.jsonl"):
        if (path := run.path / name).exists():
            lines = path.read_text().splitlines(keepends=True)
            path.write_text("".join(line for line in lines if int(line[9:].split(",")[0]) <= step))
    run.update_status(step=step)
