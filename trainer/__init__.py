"""Config, run folders, sampling and GRPO."""
