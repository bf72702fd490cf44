"""Builds every Cython module in statnlp/_core against the headers in csrc/."""

import os
import re
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

# Fused multiply-adds would make a model's bytes depend on the processor.
FLAGS = ["-std=c++17", "-O3", "-g0", "-ffp-contract=off", "-fno-math-errno", "-fvisibility=hidden"]
# These come last on the command line, unlike CXXFLAGS, so that a build for checking can undo -O3.
FLAGS += os.environ.get("STATNLP_DEBUG_FLAGS", "").split()
SHARED = "statnlp._core.shared"  # Cython's memoryview code, which each module would otherwise compile again
CORE = Path("statnlp/_core")


def headers_of(source: Path) -> set[Path]:
    """The files of csrc/ that a source uses, so that a change to one rebuilds only its users."""
    text = source.read_text(encoding="utf-8")
    headers = {Path("csrc", name) for name in re.findall(r'(?:from|include) "([\w/]+\.hpp)"', text)}
    declarations = {CORE / f"{name}.pxd" for name in re.findall(r"_core\.(\w+) cimport", text)}
    declarations |= {CORE / name for name in re.findall(r'^include "(\w+\.pxi)"', text, re.M)}
    if source.suffix == ".pyx" and source.with_suffix(".pxd").exists():
        declarations.add(source.with_suffix(".pxd"))
    return headers.union(*map(headers_of, headers | declarations))


extensions = [
    Extension(
        f"statnlp._core.{source.stem}",
        [str(source)],
        language="c++",
        include_dirs=["csrc"],
        depends=sorted(map(str, headers_of(source))),
        extra_compile_args=FLAGS,
    )
    for source in sorted(CORE.glob("*.pyx"))
]
# Cython writes this source, and refuses a `language` for it.
extensions.append(Extension(SHARED, [str(CORE / "shared.cpp")], extra_compile_args=FLAGS))

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        shared_utility_qualified_name=SHARED,
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
            "auto_pickle": False,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
