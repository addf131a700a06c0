"""Times the rewards within one preflight. A step also updates the model, so their share of it is lower.

python tests/environments/reward_share.py ENV [SETTING=VALUE ...]
"""

import sys
import time

from rl_cli.environments import rollout
from rl_cli.environments.discovery import find_environment
from rl_cli.trainer import jobs, model_jobs


def main(name, *settings):
    score, spans = rollout._score, []

    async def timed(*arguments):
        started = time.perf_counter()
        await score(*arguments)
        spans.append((started, time.perf_counter()))

    rollout._score = timed
    path = str(find_environment(name))
    config = jobs.configure(path, dict(setting.split("=", 1) for setting in settings))["config"]
    report = model_jobs.preflight(path, config)
    scoring = covered = 0
    for started, ended in sorted(spans):  # Spans that overlap count once.
        scoring += max(0, ended - max(started, covered))
        covered = max(covered, ended)
    print(
        f"{name}: {report['episodes']} episodes, accuracy {report['accuracy']:.0%}; rewards took "
        f"{scoring * 1000:.1f} ms of {report['seconds']} s ({scoring / report['seconds']:.2%})"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
