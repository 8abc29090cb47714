# SPDX-License-Identifier: GPL-2.0
"""Linters and formatters. Each check counts as one test."""

import re
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import driver, paths, rustdoc, sandbox, setup, workspace
from harness.errors import HarnessError
from harness.kernels import NEWEST_RUSTC, Kernel
from harness.lock import locked
from harness.suites import layers, panics, reasons
from harness.suites.capture import capture
from harness.suites.result import Result

_DRIVER = "drivers/infiniband/sw/rxe"
_DRIVER_CRATES = (f"{_DRIVER}/rxe.rs", f"{_DRIVER}/proto/lib.rs")
#: Each tool wants the project's version in a file of its own.
_VERSIONS = {
    f"{_DRIVER}/verbs/device.rs": r"const FIRMWARE.*\[(\d+), (\d+), (\d+)\]",
    "debian/changelog": r"\((.*?)\)",
    "librxedv/Cargo.toml": r'^version = "(.*)"',
    "rxe-run/Cargo.toml": r'^version = "(.*)"',
}


def run(text: str, kernel: Kernel) -> Iterator[Result]:
    """Runs the checks whose names contain `text`, on the module as built for `kernel`."""
    checks: dict[str, Callable[[], str | None]] = {
        "rustfmt": lambda: _complaints(_rustfmt("--check")),
        "forbid-unsafe": _forbid_unsafe,
        "layers": lambda: layers.check(paths.CHECKOUT / _DRIVER),
        "reasons": lambda: reasons.check(paths.CHECKOUT),
        "version": _one_version,
        "no-panics": lambda: _no_panics(kernel),
        "clippy-module": lambda: _warnings(f"clippy-{kernel.name}", "CLIPPY=1", kernel=kernel),
        "clippy-workspace": lambda: _clippy("tools"),
        "clippy-rxe-run": lambda: _clippy("rxe-run"),
        "clippy-librxedv": lambda: _clippy("librxedv"),
        "rustdoc": _rustdoc,
        "man-pages": lambda: _complaints(_tool("mandoc", "-Tlint", "-Wwarning", *_man_pages())),
        "manual": lambda: _complaints(
            _tool("sphinx-build", "-qWEn", "--keep-going", "Documentation", "/out/manual")
        ),
        "shellcheck": lambda: _complaints(_tool("shellcheck", "-x", *_shell_scripts())),
        "ruff-check": lambda: _complaints(_ruff("check")),
        "ruff-format": lambda: _complaints(_ruff("format", "--diff")),
        "mypy": lambda: _complaints(_tool("env", "--chdir=tools", "mypy", "--cache-dir=/out/mypy")),
    }
    for name, check in checks.items():
        if text in name:
            start = time.monotonic()
            yield Result(name, check(), time.monotonic() - start)


def with_newest_rustc(_text: str) -> Iterator[Result]:
    """Compiles the module with the newest rustc. Its warnings change, so `run` leaves this out."""
    start = time.monotonic()
    failure = _warnings("newest-rustc", kernel=NEWEST_RUSTC, goal="rdma_rxe.o")
    yield Result("no-warnings", failure, time.monotonic() - start)


def reformat() -> int:
    """Formats the Rust and Python sources in place."""
    commands = (_rustfmt(), _ruff("check", "--select=I", "--fix"), _ruff("format"))
    return max(subprocess.run(command, check=False).returncode for command in commands)


def _rustdoc() -> str | None:
    try:
        rustdoc.build()
    except HarnessError as error:
        return str(error)
    return None


def _complaints(command: list[str]) -> str | None:
    succeeded, output = capture(command)
    return None if succeeded else output


def _tool(*argv: str) -> list[str]:
    setup.PACKAGES.ensure()
    return sandbox.command(argv)


def _ruff(*arguments: str) -> list[str]:
    setup.LINTERS.ensure()
    return _tool("ruff", *arguments, "--no-cache", "tools")


def _sources(*folders: str) -> list[Path]:
    """The files under `folders`, less what a build by hand leaves there."""
    files = (file for folder in folders for file in (paths.CHECKOUT / folder).rglob("*"))
    relative = (file.relative_to(paths.CHECKOUT) for file in files if file.is_file())
    return sorted(file for file in relative if not {"target", "build"} & set(file.parts))


def _rustfmt(*options: str) -> list[str]:
    # Naming every file covers those that only a macro or a `cfg` reaches.
    folders = ("rust", "drivers", "librxedv", "rxe-run", "tools")
    files = (file for file in _sources(*folders) if file.suffix == ".rs")
    return _tool("rustfmt", *options, *(str(file) for file in files if not _is_generated(file)))


def _is_generated(file: Path) -> bool:
    """Whether `file` is bindgen's output from a build in the checkout."""
    return "generated" in file.stem


def _shell_scripts() -> list[str]:
    shebang = re.compile(rb"#!.*sh\b|.*\n# shellcheck shell=")
    files = _sources(".ci", "debian", "links", "rust", "rxe-run", "tools")
    return [str(file) for file in files if shebang.match((paths.CHECKOUT / file).read_bytes())]


def _man_pages() -> list[str]:
    files = _sources("librxedv/man", "links", "rxe-run/man")
    return [str(file) for file in files if file.suffix[1:].isdigit()]


def _one_version() -> str | None:
    versions = {}
    for name, pattern in _VERSIONS.items():
        found = re.search(pattern, (paths.CHECKOUT / name).read_text(), re.MULTILINE)
        versions[name] = ".".join(found.groups()) if found else f"none in {name}"
    return None if len(set(versions.values())) == 1 else f"The versions differ: {versions}"


def _forbid_unsafe() -> str | None:
    def forbids(root: Path) -> bool:
        return root.exists() and "#![forbid(unsafe_code)]" in root.read_text().splitlines()

    lacking = [root for root in _DRIVER_CRATES if not forbids(paths.CHECKOUT / root)]
    return f"#![forbid(unsafe_code)] is missing from {', '.join(lacking)}" if lacking else None


def _no_panics(kernel: Kernel) -> str | None:
    try:
        driver.build(kernel)
    except HarnessError as error:
        return str(error)
    return panics.find(f"/out/{driver.output(kernel).relative_to(paths.OUTPUT)}")


def _warnings(folder: str, *variables: str, kernel: Kernel, goal: str = "modules") -> str | None:
    # As errors, because Kbuild does not compile an unchanged file again to repeat its warnings.
    errors = ("KRUSTFLAGS=-Dwarnings", "KCFLAGS=-Werror")
    command = driver.kbuild(folder, *variables, *errors, kernel=kernel, goal=goal)
    with locked(paths.OUTPUT / f"{folder}.lock", "linting the module"):
        succeeded, output = capture(command)
    return None if succeeded and not re.search(r"(?im)(^|: )warning:", output) else output


def _clippy(folder: str) -> str | None:
    options = ("--locked", "--workspace", "--all-targets")
    return _complaints(workspace.cargo(folder, "clippy", *options, "--", "-Dwarnings"))
