"""What is computed on one block of rows, each written once, and its compilation."""
