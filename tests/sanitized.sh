#!/bin/sh
# Runs a command in a copy of the project that is built with AddressSanitizer and UBSan. It needs gcc on Linux.
#   tests/sanitized.sh python -m pytest --capture=sys tests/arpa
# --fuzz runs the fuzzer instead, which needs clang and `pip install atheris`.
#   tests/sanitized.sh --fuzz arpa /tmp/arpa-corpus --seconds 600
set -eu
cd "$(dirname "$0")/.."
# Kernels take the address of an empty array's first item, and never read it: hence the two exceptions.
flags="-fsanitize=address,undefined -fno-sanitize=null,nonnull-attribute -fno-sanitize-recover=all -fno-omit-frame-pointer"
if [ "$1" = --fuzz ]; then
    shift
    set -- python tests/fuzz/fuzz.py "$@"
    export CC=clang CXX=clang++ LDSHARED="clang -shared" LDCXXSHARED="clang++ -shared"
    # Atheris's runtime lacks the checks of C++ types, and clang's pointer check has no exception for null.
    flags="$flags -fsanitize=fuzzer-no-link -fno-sanitize=vptr,function,pointer-overflow"
    # libFuzzer looks for a mutator as it is loaded, and would silently do without ours.
    mutator=$(python -c 'import atheris.custom_mutator as module; print(module.__file__)')
    copy=$PWD/build/fuzzed runtime="$(python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so $mutator"
else
    copy=$PWD/build/sanitized runtime=$(g++ -print-file-name=libasan.so)
fi
mkdir -p "$copy"
# tar keeps the files' times, so that only what has changed is compiled again.
tar -c --exclude='*.so' --exclude=__pycache__ setup.py pyproject.toml README.md LICENSE csrc statnlp tests docs examples benchmarks |
    tar -x -C "$copy"
cd "$copy"
STATNLP_DEBUG_FLAGS="$flags -O0 -g1" LDFLAGS=$flags python setup.py -q build_ext --inplace
# Python does not link libstdc++, which the sanitizer must find at the start to follow exceptions.
LD_PRELOAD="$runtime $(g++ -print-file-name=libstdc++.so)"
ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:abort_on_error=1:quarantine_size_mb=32:malloc_context_size=5
export LD_PRELOAD ASAN_OPTIONS UBSAN_OPTIONS=print_stacktrace=1 PYTHONMALLOC=malloc PYTHONPATH="$copy"
exec "$@"
