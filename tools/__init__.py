"""What can be done: typed functions that the agent and the commands share."""
