"""The kernel, fuzzed under AddressSanitizer and UndefinedBehaviorSanitizer."""

import os
import subprocess
from pathlib import Path

import pytest
from support import ROOT

pytestmark = pytest.mark.slow


def fuzzed(name, folder):
    """The numbers that the program prints."""
    program, source = folder / "fuzz", Path(__file__).with_name(name)
    flags = ["-O1", "-g", "-fno-strict-aliasing", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["cc", *flags, "-I", ROOT / "src/zebralog/native", source, "-o", program], check=True)
    # The search for leaks needs ptrace, which containers may lack.
    run = subprocess.run([program], capture_output=True, text=True, env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0"})
    assert (run.returncode, run.stderr) == (0, "")
    return [*map(int, run.stdout.split())]


def test_cutting_stays_inside_its_buffers(tmp_path):
    (rows,) = fuzzed("fuzz_cut.c", tmp_path)
    assert rows > 50_000  # most lines were usual ones


def test_the_lakes_tests_agree_with_plain_ones_and_stay_inside_their_buffers(tmp_path):
    passed, failed = fuzzed("fuzz_lake.c", tmp_path)
    assert min(passed, failed) > 20_000
