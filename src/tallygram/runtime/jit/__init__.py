"""How a kernel becomes machine code that Python can call.

`signatures.py` reads a kernel's annotations. `compiler.py` has Numba and LLVM compile it, with a
function from `entry_points.py` through which Python calls it. Building a wheel uses just these.

Where there is no library of kernels, each is compiled on first use. `stamps.py` names its entry in
`cache.py`, and `loader.py` links that into the process. Only the compiler and the entry points
import Numba, which would nearly double the time of a short command.
"""
