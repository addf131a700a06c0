"""The command line: reads arguments, calls the tools and shows what they return."""
