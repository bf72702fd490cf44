"""Fast, exact n-gram language models and EM text clustering."""
