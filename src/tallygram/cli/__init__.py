"""The command line: the only layer that prints or exits.

Each command is a function in `commands/`. `parameters.py` makes it a Click command, and `app.py`
runs it and turns errors into messages. `options.py` has the shared flags, and `output.py` prints.
"""
