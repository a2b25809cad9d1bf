"""Sampling with a chain inside other runtimes. Each module needs its runtime's optional extra."""
