"""Everything that can be given as ENV. Each kind is built into an ordinary Environment."""
