# SPDX-License-Identifier: GPL-2.0
"""`make coverage`: the lines of the protocol core that the host tests and the corpora reach."""

import json
import re
import shutil
from collections.abc import Iterator

from harness import fuzz, paths
from harness.errors import HarnessError

_LEAST = 90
_CORE = "/src/drivers/infiniband/sw/rxe/proto/"
_PROFILE = "/out/coverage/all.profdata"
# Otherwise the core's generic code is counted under a second spelling of its files' names.
_ONE_SPELLING = "--remap-path-prefix=roce/../..=/src --remap-path-prefix=/src/tools/roce/../..=/src"
_ENVIRONMENT = {
    "RUSTFLAGS": f"-Cinstrument-coverage {_ONE_SPELLING}",
    "CARGO_TARGET_DIR": "/out/coverage/build",
    "LLVM_PROFILE_FILE": "/out/coverage/raw/%p-%m.profraw",
}
# Naming the triple keeps the flag from build scripts and macros.
_OPTIONS = ("--locked", f"--target={fuzz.TRIPLE}")


def run(seconds: int) -> None:
    """Prints the coverage of each file. A target without a corpus first runs for `seconds`."""
    for target in fuzz.targets():
        if not any((fuzz.CORPORA / target).glob("*")):
            fuzz.fuzz(target, seconds)
    raw = paths.OUTPUT / "coverage/raw"
    shutil.rmtree(raw, ignore_errors=True)
    first, *others = (*_run_tests(), *_run_corpora())
    profiles = (f"/out/coverage/raw/{file.name}" for file in raw.iterdir())
    fuzz.step("Merging the profiles", "llvm-profdata", "merge", f"--output={_PROFILE}", *profiles)
    inputs = (f"--instr-profile={_PROFILE}", first, *(f"--object={each}" for each in others))
    inputs += ("--sources", _CORE)
    fuzz.step("Listing the lines", "llvm-cov", "show", "--output-dir=/out/coverage/lines", *inputs)
    summary = fuzz.step("Counting the lines", "llvm-cov", "export", "--summary-only", *inputs)

    # Warnings may come before it.
    report = json.loads(summary[summary.index('{"') :])["data"][0]
    rows = {file["filename"].removeprefix(_CORE): file["summary"] for file in report["files"]}
    for name, row in (rows | {"all": report["totals"]}).items():
        lines = row["lines"]
        print(f"{name:24} {lines['covered']:5} of {lines['count']:5} {lines['percent']:6.1f}%")
    print(f"Each line's count is under {paths.OUTPUT / 'coverage/lines'}")
    if report["totals"]["lines"]["percent"] < _LEAST:
        raise HarnessError(f"Less than {_LEAST}% of the core's lines are covered")


def _step(title: str, *argv: str) -> str:
    return fuzz.step(title, *argv, environment=_ENVIRONMENT)


def _run_tests() -> list[str]:
    """Runs the simulator's tests, and returns their programs."""
    output = _step("Running the tests", "cargo", "test", *_OPTIONS, "--package=sim")
    return re.findall(r"^ +Running .*\((/out/\S+)\)$", output, re.MULTILINE)


def _run_corpora() -> Iterator[str]:
    """Runs each target once on each input of its corpus, and yields its program."""
    _step("Building the targets", "cargo", "build", *_OPTIONS, "--package=fuzz", "--features=link")
    for target in fuzz.targets():
        program = f"/out/coverage/build/{fuzz.TRIPLE}/debug/{target}"
        # Given files instead of a folder, libFuzzer only runs them.
        each = ("find", f"/run/corpora/{target}", "-type", "f", "-exec", program, "{}", "+")
        _step(f"Running the corpus of {target}", *each)
        yield program
