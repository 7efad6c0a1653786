"""The command line: the only layer that prints or exits.

`app` starts a command, and turns errors into messages. Each command is a function in `commands`,
of which `parameters` makes a Click command. They share flags in `options`, and print with `output`.
"""
