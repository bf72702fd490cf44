"""Internal: ARPA, binary and counts files."""
