"""The parts of `wide.py`: its inputs, its clock, and its tables of jobs."""
