"""Real OpenEnv servers of several shapes, behind one port. Run by the Python that has openenv."""

import os
import runpy
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastmcp import FastMCP
from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.mcp_environment import MCPEnvironment
from openenv.core.env_server.mcp_types import CallToolAction, CallToolObservation


class Move(Action):
    steps: int
    forwards: bool


class Place(Observation):
    at: int
    goal: int


class Walk(Environment):
    """It takes one episode at a time, and lists its tasks."""

    state = State()

    def list_splits(self):
        return ["train", "test"]

    def num_tasks(self, split):
        return {"train": 20, "test": 5}[split]

    def reset(self, split="train", index=0, **kwargs):
        self.at, self.goal = 0, index + 100 * (split == "test")
        return Place(at=self.at, goal=self.goal)

    def step(self, action, **kwargs):
        if action.steps == -1:
            raise RuntimeError("the floor gave way")
        if action.steps == -2:
            os._exit(1)
        self.at += action.steps if action.forwards else -action.steps
        is_there = self.at == self.goal
        return Place(at=self.at, goal=self.goal, reward=1 if is_there else -0.25, done=is_there)


class Safe(MCPEnvironment):
    state = State()

    def __init__(self):
        tools = FastMCP("safe")

        @tools.tool
        def dial(code: int) -> str:
            """Try a code."""
            return "open" if code == 7 else "shut"

        super().__init__(tools)

    def reset(self, **kwargs):
        return Observation(metadata={"task": "Open the safe."})

    async def step_async(self, action, **kwargs):
        observation = await super().step_async(action, **kwargs)
        observation.done = getattr(action, "arguments", None) == {"code": 7}
        observation.reward = float(observation.done)
        return observation

    def _step_impl(self, action, **kwargs):
        raise NotImplementedError


app = FastAPI()
app.mount("/example", runpy.run_path(str(Path(__file__).parents[2] / "examples/openenv/server.py"))["app"])
app.mount("/walk", create_fastapi_app(Walk, Move, Place))
app.mount("/safe", create_fastapi_app(Safe, CallToolAction, CallToolObservation))
uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
