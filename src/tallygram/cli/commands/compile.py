"""`tallygram compile`."""

from tallygram.cli.output import note


def run() -> None:
    """Compile now any code that was not compiled at installation, as for a container image."""
    from tallygram.api.compiling import compile_all

    count, place = compile_all()
    note(f"all {count} kernels are compiled, in {place}")
