"""Whole corpora: counted in pieces, or scored as a stream, on threads or a cluster."""
