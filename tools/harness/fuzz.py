# SPDX-License-Identifier: GPL-2.0
"""`make fuzz`: runs the targets of tools/fuzz under libFuzzer, one after another."""

import re
import sys
from collections.abc import Mapping

from harness import paths, progress, sandbox, setup
from harness.errors import HarnessError

SECONDS = 60
#: Outlives `make clean`, and serves every checkout.
CORPORA = paths.CACHE / "corpora"
TRIPLE = "x86_64-unknown-linux-gnu"

_TOOLS = setup.Stage(
    "fuzzers",
    "Installing cargo-fuzz and the coverage tools",
    builds_on=(setup.PACKAGES,),
    network=True,
    privileged=True,
)
#: An input that takes more time or memory than this is a finding.
_LIMITS = ("-timeout=20", "-rss_limit_mb=1024", "-max_len=1024")
_TIMED = ("bash", "-c", 'TIMEFORMAT="CPU %0U"; time "$@"', "-")


def targets() -> list[str]:
    """The names of all targets."""
    return sorted(file.stem for file in (paths.CHECKOUT / "tools/fuzz/fuzz_targets").glob("*.rs"))


def step(title: str, *argv: str, environment: Mapping[str, str] | None = None) -> str:
    """Runs a command in tools/, with the corpora as /run/corpora, and returns its output."""
    _TOOLS.ensure()
    logs = paths.OUTPUT / "fuzz"
    for folder in (CORPORA, logs):
        folder.mkdir(parents=True, exist_ok=True)
    command = sandbox.command(
        ["env", "--chdir=tools", *argv],
        mounts={"/run/corpora": CORPORA},
        environment=environment,
        network=argv[0] == "cargo",
    )
    log = logs / f"{title.lower().replace(' ', '-')}.log"
    progress.run(title, command, log)
    return log.read_text(errors="replace")


def run(text: str, seconds: int) -> None:
    """Fuzzes each target whose name has `text`, and raises at the first finding."""
    chosen = [target for target in targets() if text in target]
    if not chosen:
        raise HarnessError(f"No target matches {text!r}; there are {', '.join(targets())}")
    for target in chosen:
        fuzz(target, seconds)


def fuzz(target: str, seconds: int) -> None:
    """Fuzzes one target, and adds to its corpus."""
    # Debian's compiler has no sanitizers. Overflow checks and debug assertions are on.
    options = ("--sanitizer=none", "--features=link", "--target-dir=/out/fuzz/build", target)
    step(f"Building {target}", "cargo", "fuzz", "build", *options)
    (CORPORA / target).mkdir(exist_ok=True)
    program = f"/out/fuzz/build/{TRIPLE}/release/{target}"
    corpus = f"/run/corpora/{target}"
    limits = (*_LIMITS, f"-max_total_time={seconds}", f"-artifact_prefix={corpus}/finding-")
    try:
        output = step(f"Fuzzing {target}", *_TIMED, program, *limits, corpus)
    except HarnessError:
        # A finding stays in the corpus, so the target fails until the fault is mended.
        findings = sorted((CORPORA / target).glob("finding-*"), key=lambda it: it.stat().st_mtime)
        if findings:
            print(f"The input is {findings[-1]}", file=sys.stderr)
            replay = (program, *_LIMITS, f"{corpus}/{findings[-1].name}")
            step(f"Replaying {target}", *replay, environment={"TRACE": "1"})
        raise
    done = re.search(r"^Done (\d+) runs in (\d+) second.*^CPU (\d+)", output, re.M | re.S)
    if not done:
        raise HarnessError(f"The fuzzer of {target} stopped early:\n{output[-2000:]}")
    print(f"{target}: no finding in {int(done[1]):,} inputs, {done[2]} s, {done[3]} s of CPU")
