"""An OpenEnv server that asks for the larger of two numbers. Start it with `python server.py [PORT]`.

It needs `pip install openenv` in a virtual environment of its own.
"""

import random
import re
import sys
from typing import Any

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app


class Answer(Action):
    text: str


class Question(Observation):
    text: str


class Larger(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def reset(self, seed: int | None = None, **kwargs: Any) -> Question:
        self.numbers = random.Random(seed).sample(range(10, 1000), 2)
        return Question(text="Which is larger, {} or {}? Reply with only that number.".format(*self.numbers))

    def step(self, action: Answer, **kwargs: Any) -> Question:
        is_right = re.findall(r"\d+", action.text) == [str(max(self.numbers))]
        return Question(text="Right." if is_right else "Wrong.", reward=float(is_right), done=True)

    @property
    def state(self) -> State:
        return State()


# With the default of one episode at a time, the model would have to sample its replies one by one.
app = create_fastapi_app(Larger, Answer, Question, max_concurrent_envs=256)

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8000, log_level="warning")
