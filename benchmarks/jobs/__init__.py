"""The jobs. `run.py` imports every module of this folder; `bench.py` shows how to write one."""
