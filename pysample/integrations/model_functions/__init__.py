"""A runtime's model as the function of (tokens, n) that `pysample.generate` calls."""
