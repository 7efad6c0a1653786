"""What every layer needs.

Messages   `errors.py`, `limits.py` (checks on sizes and options) and `progress.py`.
Files      `files.py` opens inputs, `outputs.py` writes and then renames, `remote.py` serves URLs.
Kernels    `kernels.py` and `intrinsics.py` declare them, `jit/` compiles, `library.py` loads.
Running    `resources.py` budgets memory, `threads.py` shares work, `forking.py` makes forks safe.
Output     `layout.py` formats for a terminal, `display.py` for a notebook, `decimals.py` numbers.
Other      `arrays.py` names array types. `stand_ins.py` makes the `kenlm` package look installed.
"""
