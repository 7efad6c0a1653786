"""The n-gram trie, and how text and other counts are counted into it."""
