"""Reading and tokenising text."""
