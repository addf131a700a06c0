"""An LLM that calls functions. It knows nothing of RL."""
