"""ARM's vector code, cross-compiled and run under qemu-user."""

import os
import subprocess
from pathlib import Path

TESTS = Path(__file__).parent


def test_neon_gives_the_bits_of_the_portable_path_and_of_this_machine(peer, tmp_path):
    cross_compiler, qemu, compiler = map(peer, ["aarch64-linux-gnu-g++", "qemu-aarch64", "g++"])
    arm, native = tmp_path / "arm", tmp_path / "native"
    common = ["-std=c++17", "-ffp-contract=off", f"-I{TESTS.parent / 'csrc'}", TESTS / "vector_paths.cpp"]
    subprocess.run([cross_compiler, *common, "-O2", "-static", "-o", arm], check=True)
    subprocess.run([compiler, *common, "-O0", "-o", native], check=True)

    def run(simd, *command):
        environment = os.environ | {"STATNLP_SIMD": simd}
        return subprocess.check_output(command, env=environment, text=True).splitlines()

    _, *digests = run("best", native)
    assert len(digests) == 4
    assert run("portable", qemu, arm) == ["portable", *digests]
    assert run("best", qemu, arm) == ["neon", *digests]
