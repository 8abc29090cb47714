# SPDX-License-Identifier: GPL-2.0
"""The pytest files of tools/tests/guest, run in guests.

Tests are collected on the host, and grouped by their folder and the guests they ask for. A group
shares one boot, and several groups run at once. If a guest dies or hangs, the test it was running
fails and the others get a new guest. `harness.plugins.reporting` is the other side.
"""

import json
import shlex
import shutil
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from harness import guest, native, paths, progress, sandbox, setup
from harness.driver import Driver, consumer
from harness.errors import HarnessError
from harness.follower import Follower
from harness.guest import Guest
from harness.kernels import ARM64, DEBUG, NATIVE, STOCK, Kernel
from harness.qemu import Machine
from harness.suites.capture import capture
from harness.suites.result import Result

_PYTEST = ["env", "--chdir=/run/job/tools/tests/guest", "python3", "-m", "pytest"]
_AGENT = "exec qemu-ga --path /dev/vport*p1 --statedir /run"
#: What pytest may take to reach its first test.
_START_SECONDS = 60
#: A driver that kills this many guests of one group is not given more.
_MAX_LOST_GUESTS = 4

#: A group's results, with None whenever it is waiting for its guests.
_Progress = Generator[Result | None, None, None]


@dataclass(frozen=True)
class _Test:
    name: str
    timeout: float


#: Ends each group on the debug kernel.
_LEAKS = _Test("test_leaks.py::test_nothing_is_left_after_unloading", 480)


@dataclass(frozen=True)
class _Guests:
    main: Machine
    peer: Machine | None


def run(
    text: str,
    driver: Driver,
    source: str = ".",
    *,
    long: bool = False,
    jobs: int = 1,
    kernel: Kernel = STOCK,
) -> Iterator[Result]:
    """Runs the tests in the file or folder `source` whose names contain `text`.

    These are either the `long` ones or the others. Up to `jobs` groups run at once.
    """
    with guest.job_folder() as files:
        _collect(files, source, kernel)
        collection = json.loads((files / "collection").read_text())
        for name, failure in collection["errors"].items():
            yield Result(name, failure)

        groups: dict[tuple[Path, _Guests], list[_Test]] = defaultdict(list)
        for test in collection["tests"]:
            if (
                any(part in test["name"] for part in ((text,) if text else kernel.sample))
                and test["long"] == long
                and not test["quick" if kernel is DEBUG else "debug"]
            ):
                folder = Path(test["name"].partition("::")[0]).parent
                guests = _guests(kernel, **{"driver": driver} | test["guest"])
                if kernel is NATIVE and not _runs_natively(test["name"], guests):
                    continue
                groups[folder, guests].append(
                    _Test(test["name"], test["timeout"] * kernel.slowness)
                )
        for (folder, guests), tests in groups.items():
            if folder.name == "consumer":
                (files / "rxe_consumer.ko").write_bytes(consumer(guests.main.kernel))
            if guests.main.kernel is DEBUG:
                tests[:] = [*(test for test in tests if test.name != _LEAKS.name), _LEAKS]
        # With the largest first, the small ones fill the gaps at the end.
        ordered = sorted(groups.items(), key=lambda group: -len(group[1]))
        runs = deque(_run_group(guests, tests, files) for (_, guests), tests in ordered)
        yield from _interleave(runs, jobs)


def _runs_natively(test: str, guests: _Guests) -> bool:
    return not guests.peer and native.can_be(guests.main) and not native.rules_out(test)


def _interleave(waiting: deque[_Progress], jobs: int) -> Iterator[Result]:
    """Attends to up to `jobs` groups in turn, until all have ended."""
    active: list[_Progress] = []
    with ExitStack() as stack:
        while waiting or active:
            if waiting and len(active) < jobs:
                active.append(stack.enter_context(closing(waiting.popleft())))
            for group in active.copy():
                for result in group:
                    if result is None:
                        break
                    yield result
                else:
                    active.remove(group)
            time.sleep(guest.POLL_SECONDS)


def _collect(files: Path, source: str, kernel: Kernel) -> None:
    """Copies the tests to `files` and lists them, which also spares the guests compiling them."""
    # Some tests come from the kernel's source, and differ between series. The arm64 kernel shares
    # the stock one's source, and its site has no pytest.
    kernel = STOCK if kernel is ARM64 else kernel
    kernel.ensure_images()
    for folder in ("tools/harness", "tools/tests/guest"):
        shutil.copytree(paths.CHECKOUT / folder, files / folder)
    setup.DAPL.ensure()
    shutil.copytree(paths.IMAGES / "dapl", files / "dapl")
    collect = [*_PYTEST, "--collect-only", "-qq", "--collection=/run/job/collection", source]
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    _, output = capture(
        sandbox.command(
            collect, site=kernel.site, mounts={"/run/job": files}, environment=environment
        )
    )
    if not (files / "collection").exists():
        raise HarnessError(f"The guest tests could not be collected:\n{output}")


def _guests(
    kernel: Kernel,
    driver: str,
    peer: str | None = None,
    cpus: int | None = None,
    memory: int = Machine.memory,
    icount: bool = False,
    nodes: Sequence[int] = (),
    pmem: bool = False,
    threadirqs: bool = False,
) -> _Guests:
    """The meaning of the `guest` marker's arguments."""
    # The C driver is not ours to debug, and the debug kernel has no persistent memory.
    kernel = STOCK if kernel is DEBUG and (driver == Driver.C or pmem) else kernel
    # User-Mode Linux is faster with one CPU, and minds a busy host less.
    cpus = cpus or (1 if kernel is NATIVE else Machine.cpus)
    main = Machine(
        Driver(driver),
        cpus,
        memory,
        icount,
        kernel=kernel,
        nodes=tuple(nodes),
        pmem=pmem,
        threadirqs=threadirqs,
    )
    if peer is None:
        return _Guests(main, None)
    return _Guests(
        main, Machine(main.driver, kernel=kernel) if peer == "same" else Machine(Driver(peer))
    )


def _run_group(guests: _Guests, tests: list[_Test], files: Path) -> _Progress:
    for _ in range(_MAX_LOST_GUESTS):
        (files / "selection").write_text(json.dumps([test.name for test in tests]))
        sources = sorted({test.name.partition("::")[0] for test in tests})
        options = ["--selection=/run/job/selection", "--results=/run/job/results"]
        command = shlex.join([*_PYTEST, *options, *sources])
        with ExitStack() as stack:
            peer = cable = None
            if guests.peer:
                peer, cable = stack.enter_context(guest.boot_peer(guests.peer, _AGENT))
            main = stack.enter_context(guest.boot(guests.main, command, cable=cable, files=files))
            yield from _watch(main, peer, tests)
        if not tests:
            return
    for test in tests:
        yield Result(test.name, f"Not run, after {_MAX_LOST_GUESTS} guests were lost")


def _watch(main: Guest, peer: Guest | None, tests: list[_Test]) -> _Progress:
    """Takes `tests` off the list as they finish, until none is left or a guest is lost."""
    results = Follower(main.job / "results")
    start = time.monotonic()
    allowance = _START_SECONDS * main.machine.kernel.slowness
    while tests:
        yield None
        main.grant_stall()
        # pytest enforces the time-out itself, unless it is stuck in the kernel.
        limit = allowance + 2 * tests[0].timeout
        # Look at the guest first: one that has finished has also written every result.
        loss = _loss(main, peer, time.monotonic() - start, limit)
        lines = results.lines()
        for line in lines:
            result = Result(**json.loads(line))
            if result.name != tests.pop(0).name:
                raise HarnessError(f"The guest ran {result.name} out of turn")
            if peer and (fault := peer.fault()):
                failure = f"{result.failure or ''}\nThe peer's kernel reported a fault:\n{fault}"
                result = replace(result, failure=failure.strip())
            yield result
            start, allowance = time.monotonic(), 0
        if loss and not lines:
            yield Result(tests.pop(0).name, loss, time.monotonic() - start)
            return


def _loss(main: Guest, peer: Guest | None, seconds: float, limit: float) -> str | None:
    """Why the test that has run for `seconds` will never finish, if so."""
    if peer and not peer.running():
        return peer.post_mortem("The peer died")
    if not main.running():
        if (main.job / "status").exists():
            return main.post_mortem(f"{progress.tail(main.job / 'output', 40)}\npytest ended early")
        return main.post_mortem("The guest died")
    if seconds > limit:
        return main.post_mortem(f"The guest hung for {seconds:.0f} s")
    return None
