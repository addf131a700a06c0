"""A data file, a folder of them or a Hub data set, with a verifier in place of code."""
