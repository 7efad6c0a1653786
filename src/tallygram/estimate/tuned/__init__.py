"""Kneser-Ney with weights fitted to held-out text."""
