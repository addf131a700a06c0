import re

from rnow.core import RewardArgs, get_response, reward


@reward(precondition=True)
def looked(args: RewardArgs, messages: list) -> float:
    return float(any(message.get("tool_calls") for message in messages))


@reward
def correct(args: RewardArgs, messages: list) -> float:
    count = args.metadata["stock"][args.variables["item"]]
    return float(re.findall(r"\d+", get_response(messages)) == [str(count)])
