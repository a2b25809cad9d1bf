"""The NumPy backend: the same rules in plain float64. Read this to learn them; the C core is tested against it."""
