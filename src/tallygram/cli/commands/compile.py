"""`tallygram compile`."""

from tallygram.cli.output import note


def run() -> None:
    """Compile now what each feature would compile on first use, as for a container image."""
    from tallygram.api.compiling import compile_all

    count, folder = compile_all()
    note(f"all {count} kernels are compiled, in {folder}")
