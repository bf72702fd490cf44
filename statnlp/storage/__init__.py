"""Internal: atomic writes, the binary container, and arrays that spill to disk."""
