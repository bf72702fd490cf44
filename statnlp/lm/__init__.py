"""Internal: the language-model classes and functions that `statnlp` exports."""
