"""The trie of n-grams: counting, joining and building it at any size."""
