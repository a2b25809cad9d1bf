"""What a chain holds, and what may be done to it under its lock."""
