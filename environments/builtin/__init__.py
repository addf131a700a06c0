"""The environments that ship with rl-cli. They load by path, exactly as a user's own do."""
