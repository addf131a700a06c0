"""Modules that run inside the sandbox, where they call code that may execute a model's reply."""
