#!/usr/bin/env bash
# Install the peers that tests and benchmarks compare with. Safe to run again.
#
#     benchmarks/peers.sh PYTHON
#
# KenLM's programs go into $TALLYGRAM_CACHE/kenlm/bin; its Python module, NLTK and markovify go
# into PYTHON's environment. pyctcdecode needs an older NumPy, so it gets an environment of its own,
# $TALLYGRAM_CACHE/pyctcdecode. Needs Debian or a derivative, and root or sudo for missing packages.
set -euo pipefail

python=${1:?usage: peers.sh PYTHON}
cache=${TALLYGRAM_CACHE:-$HOME/.cache/tallygram-dev}
kenlm=$cache/kenlm
decoder=$cache/pyctcdecode
version=0.3.0
programs=(lmplz build_binary query)
packages=(
    cmake make g++ zlib1g-dev libbz2-dev liblzma-dev
    libboost-{program-options,system,thread,test}-dev
)

install_packages() {
    local package missing=() root=()
    # Debian's own Python keeps its headers in a separate package.
    "$python" -c 'import os, sys, sysconfig
sys.exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' || missing+=(python3-dev)
    for package in "${packages[@]}"; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || root=(sudo)
    "${root[@]}" apt-get update -qq
    "${root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -o DPkg::Lock::Timeout=300 --no-install-recommends "${missing[@]}"
}

fetch_source() {
    [[ ! -d $scratch/source ]] || return 0
    "$python" -m pip download -q --no-deps --no-binary kenlm -d "$scratch" "kenlm==$version"
    mkdir "$scratch/source"
    tar -xf "$scratch/kenlm-$version.tar.gz" -C "$scratch/source" --strip-components=1
}

build_programs() {
    fetch_source
    cmake -S "$scratch/source" -B "$scratch/build" -DCMAKE_BUILD_TYPE=Release -Wno-dev
    cmake --build "$scratch/build" --target "${programs[@]}"
    install -D -t "$kenlm/bin" "${programs[@]/#/$scratch/build/bin/}"
}

install_module() {
    # The wheel is kept, so that another environment with the same Python need not compile it.
    local wheels
    wheels=$kenlm/wheels/$("$python" -c 'import sys; print(sys.implementation.cache_tag)')
    if ! compgen -G "$wheels/kenlm-*.whl" >/dev/null; then
        fetch_source
        # KenLM's setup.py compiles the module with -O3 -DNDEBUG.
        "$python" -m pip wheel -q --no-deps -w "$wheels" "$scratch/source"
    fi
    "$python" -m pip --python "$1" install -q "$wheels"/kenlm-*.whl
}

install_decoder() {
    "$python" -m venv --clear --without-pip "$decoder"
    install_module "$decoder/bin/python"
    if "$python" -c 'import sys; sys.exit(sys.version_info >= (3, 13))'; then
        "$python" -m pip --python "$decoder/bin/python" install -q pyctcdecode==0.5.0
    else  # NumPy 1 has no wheels for this Python.
        "$python" -m pip --python "$decoder/bin/python" install -q numpy pygtrie
        "$python" -m pip --python "$decoder/bin/python" install -q --no-deps pyctcdecode==0.5.0
    fi
}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
export CMAKE_BUILD_PARALLEL_LEVEL

install_packages
for program in "${programs[@]}"; do
    [[ -x $kenlm/bin/$program ]] || build_programs
done
"$python" -c 'import kenlm; kenlm.Model' 2>/dev/null || install_module "$(command -v "$python")"
"$decoder/bin/python" -c 'import kenlm, pyctcdecode' 2>/dev/null || install_decoder
"$python" -m pip install -q nltk markovify
# These clients of KenLM run over our own kenlm module too, so they go beside it.
"$python" -m pip install -q datatrove==0.10.1 regex pygtrie
"$python" -m pip install -q --no-deps pyctcdecode==0.5.0 tokengrams==0.3.3
echo "KenLM's programs are in $kenlm/bin"
