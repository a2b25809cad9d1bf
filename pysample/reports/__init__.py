"""What a chain does to a row, as tables for people to read."""
