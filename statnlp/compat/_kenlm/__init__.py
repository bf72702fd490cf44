"""Stand-ins for KenLM's programs."""
