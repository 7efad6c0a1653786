"""What every layer needs.

Messages     `errors`, `limits` and `progress`.
Files        `files` opens inputs, and `outputs` writes a file and then renames it.
Speed        `kernels` and `intrinsics` declare compiled code, which `jit` builds and loads.
             `threads` runs it on `arrays`, within `resources`. `forking` makes a fork safe.
Showing      `layout` is for a terminal, `display` for a notebook, and `decimals` for kernels.
Packaging    `stand_ins` lets `tallygram.kenlm` pass for the package that it replaces.
"""
