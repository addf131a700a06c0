"""One reader for each family of data files. None of them infers a type."""
