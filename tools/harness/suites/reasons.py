# SPDX-License-Identifier: GPL-2.0
"""Checks that no verb is refused without a reason.

A verb fails with a `Refusal`, which `refuse!` and `require!` make from an errno and a text. But the
kernel's own errors become one too, so the types cannot tell them from a bare `Err(EINVAL)?`. Hence
an errno may be named only in those macros, or compared.
"""

import re
from pathlib import Path

_FOLDERS = ("drivers/infiniband/sw/rxe", "rust")
_ERRNO = re.compile(r"(?<![\w:])E(?:[A-Z]{2,}|2BIG)\b(?!:)")
_MACRO = re.compile(r"\b(?:refuse|require)!\(")
#: What fails in these is no verb. They serve the module's set-up, links, sysfs, netlink and the
#: sending of packets, or only define errnos.
_NOT_VERBS = {
    "drivers/infiniband/sw/rxe/qp/describe.rs",
    "rust/compat.rs",
    "rust/net/device.rs",
    "rust/net/routes.rs",
    "rust/net/socket.rs",
    "rust/net/tunnel.rs",
    "rust/rdma/counters.rs",
    "rust/rdma/driver_attrs.rs",
    "rust/rdma/link.rs",
    "rust/rdma/sysfs.rs",
    "rust/workqueue.rs",
}
#: The comment that exempts the line after it, in any other file.
_EXEMPTION = re.compile(r"// No reason: .*\n.*")
_COMMENT_OR_STRING = re.compile(r'//.*|"(?:[^"\\]|\\[\s\S])*"')
_IMPORT = re.compile(r"^use [^;]*;", re.MULTILINE)
_COMPARISON = re.compile(r"[!=]= E\w+")


def check(checkout: Path) -> str | None:
    """Returns the places that name an errno without a reason, if there are any."""
    problems = []
    for file in sorted(file for folder in _FOLDERS for file in (checkout / folder).rglob("*.rs")):
        name = file.relative_to(checkout).as_posix()
        if name not in _NOT_VERBS and "generated" not in file.stem:
            problems += [
                f"{name}:{line}: {errno} has no reason; use refuse! or require!"
                for line, errno in _bare_errnos(file.read_text())
            ]
    return "\n".join(problems) or None


def _bare_errnos(code: str) -> list[tuple[int, str]]:
    for harmless in (_EXEMPTION, _COMMENT_OR_STRING, _IMPORT, _COMPARISON):
        code = harmless.sub(lambda found: "\n" * found[0].count("\n"), code)
    while call := _MACRO.search(code):
        end, depth = call.end(), 1
        while depth:
            depth += {"(": 1, ")": -1}.get(code[end], 0)
            end += 1
        code = code[: call.start()] + "\n" * code.count("\n", call.start(), end) + code[end:]
    return [(code.count("\n", 0, found.start()) + 1, found[0]) for found in _ERRNO.finditer(code)]
