"""How a kernel becomes machine code that Python can call.

`signatures.py` reads a kernel's annotations. `compiler.py` has Numba and LLVM compile it, with a
function from `entry_points.py` through which Python calls it. Building a wheel uses just these.

Without a wheel's library, a kernel is compiled on first use. `cache.py` stores the code under a
digest from `stamps.py`, and `loader.py` links it into the process. Only the compiler and the entry
points import Numba, since importing it would nearly double the time of a short command.
"""
