"""Streaming the rows of files through a task that adds columns to them, and may drop some."""
