"""Making models: from text or counts, or from other models."""
