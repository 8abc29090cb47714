# SPDX-License-Identifier: GPL-2.0
"""Finds the calls through which an object file can panic.

Lints miss most constructs that panic, but each one that the compiler cannot rule out leaves a
call to the kernel's copy of `core`. So every use of that crate is refused, short of a list of
harmless ones. So are the 128-bit intrinsics, which the kernel implements by panicking.
"""

import re
from collections import defaultdict

from harness import sandbox, setup
from harness.errors import HarnessError
from harness.suites.capture import capture

#: The first crate in a mangled name is the one that defines the symbol.
_CRATE = re.compile(r"_R.*?Cs[0-9A-Za-z]+_(\d+)(.*)")
_RUNTIME = re.compile(r"__(rust__)?\w+ti[234]|rust_begin_unwind|rust_build_error")
_HARMLESS = re.compile(
    r"<?core::fmt::.*"
    r"|<[^<>]+ as core::fmt::\w+>::\w+"
    r"|<core::ffi::c_str::CStr>::from_bytes_(with|until)_nul"
    r"|core::str::converts::from_utf8"
    r"|core::slice::memchr::memchr_aligned"
)
_FUNCTION = re.compile(r"[0-9a-f]+ <(.+)>:")
_RELOCATION = re.compile(r"\s+[0-9a-f]+: R_\w+\s+([^+-]+).*")


def find(path: str) -> str | None:
    """A report on the routines that `path` must not call, and their callers, if there are any."""
    listing = ("nm", "--undefined-only", "--no-sort", "--format=just-symbols", path)
    names = dict(zip(_lines(*listing), _lines(*listing, "--demangle"), strict=True))
    refused = [symbol for symbol, name in names.items() if _is_refused(symbol, name)]
    if not refused:
        return None
    callers = _callers(path)
    report = []
    for symbol in refused:
        report.append(f"{names[symbol]} can panic")
        if found := sorted(callers[symbol]):
            report += (f"    called by {name}" for name in _lines("c++filt", "-i", *found))
    return "\n".join(report)


def _is_refused(symbol: str, name: str) -> bool:
    if crate := _CRATE.match(symbol):
        return crate[2][: int(crate[1])] == "core" and not _HARMLESS.fullmatch(name)
    return bool(_RUNTIME.fullmatch(symbol))


def _callers(path: str) -> dict[str, set[str]]:
    callers: dict[str, set[str]] = defaultdict(set)
    function = ""
    for line in _lines("objdump", "--disassemble", "--reloc", path):
        if start := _FUNCTION.fullmatch(line):
            function = start[1]
        elif use := _RELOCATION.fullmatch(line):
            callers[use[1]].add(function)
    return callers


def _lines(*argv: str) -> list[str]:
    setup.PACKAGES.ensure()
    succeeded, output = capture(sandbox.command(argv))
    if not succeeded:
        raise HarnessError(output)
    return output.splitlines()
