"""What a column's cells mean: its type, its numbers, and which spellings are one value."""
