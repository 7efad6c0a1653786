"""The explorer: one page on loopback, whose every figure comes from the public API."""
