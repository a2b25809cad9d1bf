"""What is derived from a tokenizer."""
