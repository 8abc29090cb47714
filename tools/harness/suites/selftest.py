# SPDX-License-Identifier: GPL-2.0
"""Shows that the harness can fail.

It must on each way in which a guest test goes wrong, on a panic, on an import against the order
of the driver's layers, on a refusal without a reason, and on a row of the benchmark's gate that is
behind.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness import sandbox, setup
from harness.driver import Driver
from harness.suites import guests, layers, panics, reasons
from harness.suites.capture import capture
from harness.suites.result import Result

_SPECIMENS = "specimens.py"
_EXPECTED = {
    "test_assertion": "AssertionError",
    "test_skip": "A skip counts as a failure",
    "test_warning": "The kernel reported a fault:\nWARNING:",
    "test_wrong_driver": "is the c driver, not the rust one",
    "test_time_out": "Timeout",
    "test_hang": "The guest hung",
    "test_panic": "Kernel panic",
    "test_peer_warning": "The peer's kernel reported a fault",
}


def run(text: str) -> Iterator[Result]:
    """Runs the specimens whose names contain `text`."""
    if text in "panic-gate":
        yield Result("panic-gate", _check_panic_gate())
    if text in "layer-gate":
        yield Result("layer-gate", _check_layer_gate())
    if text in "reason-gate":
        yield Result("reason-gate", _check_reason_gate())
    if text in "bench-gate":
        yield Result("bench-gate", _check_bench_gate())
    if not any(text in f"{_SPECIMENS}::{name}" for name in _EXPECTED):
        return
    for result in guests.run(text, Driver.C, _SPECIMENS):
        expected = _EXPECTED.get(result.name.partition("::")[2])
        if expected and expected in (result.failure or ""):
            yield Result(result.name, None, result.seconds)
        else:
            yield Result(result.name, f"Expected {expected!r}, got: {result.failure or 'a pass'}")


def _check_bench_gate() -> str | None:
    setup.PACKAGES.ensure()
    pytest = ["python3", "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "tools/tests/bench"]
    environment = {"PYTHONPATH": "tools", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    passed, output = capture(sandbox.command(pytest, environment=environment))
    return None if passed else output


def _check_layer_gate() -> str | None:
    """Each way to write an import must be refused if it goes upward, and only then."""
    imports = (
        "use crate::NAME::Thing;",
        "use crate::{\n    middle::{\n        one,\n        two, //\n    },\n    NAME,\n};",
        "fn call() { crate::NAME::function() }",
    )
    cases = {line.replace("NAME", "high"): True for line in imports}
    cases |= {line.replace("NAME", "low"): False for line in imports}
    cases |= {"use super::super::high;": True, "use super::Thing;": False}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "middle").mkdir()
        (folder / "rxe.rs").write_text("mod low;\nmod middle;\nmod high;\n")
        for code, wrong in cases.items():
            (folder / "middle/file.rs").write_text(code)
            if (layers.check(folder) is not None) != wrong:
                return f"This should be {'refused' if wrong else 'allowed'}:\n{code}"
    return None


def _check_reason_gate() -> str | None:
    """Each way to return a bare errno must be refused, and no other use of one."""
    cases = {
        "return Err(EINVAL.into());": True,
        "size.checked_add(1).ok_or(ENOMEM)?;": True,
        'require!(is_good(it), EIO, "rule", "a ) text"); Err(E2BIG)?;': True,
        'require!(\n    is_good(it),\n    EINVAL, "rule", "a text \\\n goes on",\n);': False,
        'if error == EBUSY { return Err(refuse!(EPERM, "rule", "text")); } // Not EIO.': False,
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "rust").mkdir()
        for code, wrong in cases.items():
            (folder / "rust/file.rs").write_text(code)
            if (reasons.check(folder) is not None) != wrong:
                return f"This should be {'refused' if wrong else 'allowed'}:\n{code}"
    return None


def _check_panic_gate() -> str | None:
    """The kernel's own crate both panics and formats, and only the first may be reported."""
    setup.KERNEL_BUILD.ensure()
    report = panics.find("/kernel/build/rust/kernel.o") or ""
    found = "panic_bounds_check can panic\n    called by " in report
    if found and "write_str can panic" not in report:
        return None
    return f"Expected a bounds check with its caller, and no formatting. Got:\n{report}"
