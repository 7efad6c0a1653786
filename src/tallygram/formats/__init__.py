"""Models and counts on disk."""
