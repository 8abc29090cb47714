# SPDX-License-Identifier: GPL-2.0
"""The command line behind the Makefile's targets."""

import argparse
import os
import shutil
import signal
import sys
from pathlib import Path

from harness import (
    coverage,
    deb,
    demo,
    driver,
    fuzz,
    kernels,
    paths,
    rust_analyzer,
    rustdoc,
    rxe_run,
    setup,
    shell,
    suites,
)
from harness.bench import runner
from harness.driver import Driver
from harness.errors import HarnessError
from harness.qemu import Machine
from harness.suites import install, lint


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="harness", description="See `make help`.")
    targets = ("setup", "module", "test", "test-long", "format", "shell", "demo", "bench", "clean")
    more = ("fuzz", "coverage", "deb", "rxe-run", "test-install", "test-rustc", "rustdoc")
    parser.add_argument("target", choices=(*targets, *more, "rust-analyzer"))
    parser.add_argument("--match", default="", help="run the tests or rows whose name has this")
    parser.add_argument("--driver", choices=[str(each) for each in Driver])
    parser.add_argument("--kernel", choices=kernels.BY_NAME, default=kernels.STOCK.name)
    jobs = min(len(os.sched_getaffinity(0)), 4)
    parser.add_argument("--jobs", type=_positive, default=jobs, help="groups of tests at once")
    parser.add_argument("--run", default="", help="a shell command for the guest")
    parser.add_argument("--cpus", type=_positive, default=Machine.cpus)
    parser.add_argument("--memory", type=_positive, default=Machine.memory, help="in MiB")
    parser.add_argument("--icount", choices=("0", "1"), help="use the instruction clock")
    parser.add_argument("--share", type=Path, help="a folder that the guest has as /share")
    parser.add_argument("--seconds", type=_positive, help="for each fuzz target, or for --run")
    return parser.parse_args()


def _dispatch(options: argparse.Namespace) -> int:
    chosen = Driver(options.driver or Driver.RUST)
    kernel = kernels.BY_NAME[options.kernel]
    status = 0
    match options.target:
        case "setup":
            for stage in setup.ALL:
                stage.ensure()
        case "module":
            driver.build(kernel)
            print(driver.output(kernel))
        case "test" | "test-long":
            long = options.target == "test-long"
            status = suites.run(options.match, chosen, kernel, options.jobs, long=long)
        case "test-install":
            status = suites.report({"install": install.run}, options.match)
        case "test-rustc":
            status = suites.report({"rustc": lint.with_newest_rustc}, "")
        case "deb":
            print(*deb.build(), sep="\n")
        case "rxe-run":
            print(rxe_run.archive())
        case "rustdoc":
            print(rustdoc.build())
        case "rust-analyzer":
            print(rust_analyzer.write())
        case "format":
            status = lint.reformat()
        case "shell":
            share = options.share and options.share.expanduser().resolve()
            icount = options.icount == "1"
            machine = Machine(chosen, options.cpus, options.memory, icount, share, kernel=kernel)
            status = shell.run(machine, options.run, options.seconds or shell.SECONDS)
        case "demo":
            status = demo.run(chosen)
        case "bench":
            drivers = [chosen] if options.driver else list(Driver)
            tcp = chosen is Driver.C or not options.driver
            status = runner.run(options.match, drivers, tcp=tcp)
        case "fuzz":
            fuzz.run(options.match, options.seconds or fuzz.SECONDS)
        case "coverage":
            coverage.run(options.seconds or fuzz.SECONDS)
        case "clean":
            if paths.OUTPUT.exists():
                shutil.rmtree(paths.OUTPUT)
    return status


def _main() -> int:
    # Unwind on these as on ^C, so that guests stop and job folders go.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        return _dispatch(_parse())
    except HarnessError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


sys.exit(_main())
