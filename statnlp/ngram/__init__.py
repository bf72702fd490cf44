"""Internal: the n-gram trie, and the stages that count and link it."""
