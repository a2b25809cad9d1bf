"""The two backends. Each holds a chain's state and runs its stages, and is handed only checked input."""
