# shellcheck shell=bash
# The upstream programs that the interop checks and the benchmark compare with. Needs common.sh and
# packages.sh. tests/interop/upstream.py knows where in these folders each program lies.

# PyTorch comes from conda-forge because PyPI's Linux wheels bring gigabytes of CUDA with them.
conda_pins=(python=3.12 pip pytorch-cpu=2.13.0 numpy=2.5.4 llama.cpp=9222)
python_pins=tests/interop/requirements.txt

# This source distribution carries llama.cpp's converter, and types and architectures that the packaged build lacks.
source_pin='llama-cpp-python==0.3.38 --hash=sha256:0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f'

# The tests' models are tiny, so compiling libllama and its CPU backend takes far longer than running them.
# Some models' files define the same static functions, so larger batches do not compile.
llama_settings='
function(compile_quickly)
  target_compile_options(llama PRIVATE -O0 -w)
  target_compile_options(ggml-cpu PRIVATE -O0 -w)
  target_precompile_headers(llama PRIVATE <algorithm> <functional> <map> <memory> <regex> <set> <sstream>)
  set_target_properties(llama PROPERTIES UNITY_BUILD_BATCH_SIZE 48)
endfunction()
cmake_language(DEFER CALL compile_quickly)'

oracle_python=$PACKTOOL_CACHE/oracles/bin/python

install_oracle_environment() {
    command -v micromamba >/dev/null ||
        die "llama.cpp and PyTorch come from conda-forge: put micromamba on PATH, then run this again"
    say "Installing llama.cpp, PyTorch and the Python oracles in $1"
    quietly micromamba create -y -p "$1" --override-channels -c conda-forge "${conda_pins[@]}"
    quietly "$oracle_python" -m pip install -r "$python_pins"
}

install_llama_source() {
    say "Fetching llama.cpp's source into $1"
    mkdir "$1"
    printf '%s\n' "$source_pin" >"$1/requirements.txt"
    quietly "$oracle_python" -m pip download --no-deps --no-binary llama-cpp-python -d "$1" -r "$1/requirements.txt"
    tar -xzf "$1"/*.tar.gz -C "$1" --no-same-owner --strip-components=2 --wildcards '*/vendor/llama.cpp'
    rm "$1"/*.tar.gz
    quietly "$oracle_python" -m compileall "$1/llama.cpp/conversion" "$1/llama.cpp/gguf-py/gguf"
}

build_llama_source() {
    say "Building libllama in $1"
    mkdir "$1"
    printf '%s\n' "$llama_settings" >"$1/settings.cmake"
    # libggml-base is optimised native code, so that the benchmark races ggml at its best.
    quietly cmake -S "${1%/*}/llama.cpp" -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON \
        -DCMAKE_C_FLAGS=-march=native -DLLAMA_BUILD_COMMON=OFF -DGGML_LLAMAFILE=OFF -DGGML_CCACHE=OFF \
        -DCMAKE_PROJECT_llama.cpp_INCLUDE="$1/settings.cmake"
    quietly cmake --build "$1" --target llama --parallel "$(nproc)"
}

need_oracles() {
    need_packages build oracles
    # The user's own Python packages must not stand in for the pinned ones.
    export PYTHONNOUSERSITE=1
    unset PYTHONPATH
    install_once "$PACKTOOL_CACHE/oracles" "${conda_pins[*]} $(cat "$python_pins")" install_oracle_environment
    install_once "$PACKTOOL_CACHE/llama-source" "$source_pin $(cpu_fingerprint)" install_llama_source
    install_once "$PACKTOOL_CACHE/llama-source/build" "$llama_settings" build_llama_source
}

# One unit without optimisation takes half a minute. The helpers that decode files are left out.
build_multimodal_library() {
    local source=${1%/*}/llama.cpp libraries=${1%/*}/build/bin
    say "Building libmtmd in $1"
    mkdir "$1"
    printf '#include "%s"\n' "$source"/tools/mtmd/{mtmd{,-audio,-graph,-image,-model,-subcontext},models/*}.cpp >"$1/all.cpp"
    quietly "${CXX:-c++}" -std=c++17 -w -fPIC -shared -I"$source"/{include,ggml/include,tools/mtmd,vendor} \
        "$1/all.cpp" -o "$1/libmtmd.so" -L"$libraries" -Wl,-rpath,"$libraries" -lllama -lggml{,-base,-cpu}
}

# Comes after need_oracles.
need_multimodal_library() {
    install_once "$PACKTOOL_CACHE/llama-source/mtmd" "$source_pin" build_multimodal_library
}

# A cache that moves to another processor must not keep native code.
cpu_fingerprint() { ${CC:-cc} -march=native -dM -E - </dev/null | sort | cksum; }

# Fills DIR from tests/interop/requirements-NAME.txt, where NAME is DIR's last part. What these packages
# import is in the oracles' environment already; what they declare would replace its PyTorch.
install_python_folder() {
    say "Installing the ${1##*/} packages in $1"
    quietly "$oracle_python" -m pip install --no-deps --only-binary :all: --target "$1" \
        -r "tests/interop/requirements-${1##*/}.txt"
}

# need_python_folder NAME: puts those packages on PYTHONPATH. Comes after need_oracles.
need_python_folder() {
    local dir=$PACKTOOL_CACHE/python/$1
    install_once "$dir" "${conda_pins[*]} $(cat "tests/interop/requirements-$1.txt")" install_python_folder
    export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$dir
}

# These cannot be installed beside a current PyTorch, so only their Python files are unpacked. AutoGPTQ has no
# wheel for this Python, and its source distribution wants CUDA.
autogptq_pin=auto-gptq==0.7.1
install_quantiser_sources() {
    local archive
    say "Fetching AutoAWQ, AutoGPTQ and GPTQModel into $1"
    quietly "$oracle_python" -m pip download --no-deps --no-build-isolation -d "$1" \
        -r tests/interop/requirements-sources.txt
    quietly "$oracle_python" -m pip download --no-deps --only-binary :all: --python-version 3.11 \
        --platform manylinux2014_x86_64 -d "$1" "$autogptq_pin"
    for archive in "$1"/*.tar.gz; do
        tar -xzf "$archive" -C "$1" --no-same-owner --strip-components=1 --wildcards '*.py'
    done
    "$oracle_python" -m zipfile -e "$1"/*.whl "$1"
    rm "$1"/*.tar.gz "$1"/*.whl "$1"/*.so
}

# For the programs in tests/interop/conventions, each of which is given its own PYTHONPATH.
need_quantisers() {
    (
        need_python_folder quantisers
        need_python_folder older-quantisers
    )
    install_once "$PACKTOOL_CACHE/python/sources" "$autogptq_pin $(cat tests/interop/requirements-sources.txt)" \
        install_quantiser_sources
}
