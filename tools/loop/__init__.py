"""The improvement loop: hypothesis, experiment, validation, decision, feedback."""
