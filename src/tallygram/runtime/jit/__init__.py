"""How a kernel becomes machine code that Python can call.

`signatures.py` reads a kernel's annotations, and `stamps.py` names its entry in `cache.py`. If
there is none, `compiler.py` has Numba make one, with a function from `entry_points.py` through
which Python calls it. `loader.py` then links the entry into the process. Only the compiler and the
entry points import Numba, which would nearly double the time of a short command.
"""
