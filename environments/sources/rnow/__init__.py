"""A ReinforceNow project folder, in the dialect of version 0.2 or 0.4."""
