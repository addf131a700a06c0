"""Speed and memory against stock TRL."""
