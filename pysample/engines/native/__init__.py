"""The C backend, through cffi."""
