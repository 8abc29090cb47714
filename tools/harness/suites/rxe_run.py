# SPDX-License-Identifier: GPL-2.0
"""rxe-run, as it comes out of its archive: the pytest files of tools/tests/rxe_run.

They run in the harness's root as a user without privileges, and find the archive in /run/job and
the plain roots in /run/roots.
"""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from harness import guest, paths, rxe_run, sandbox, setup
from harness.driver import Driver
from harness.errors import HarnessError
from harness.kernels import NATIVE
from harness.suites import cargo, guests
from harness.suites.capture import capture
from harness.suites.result import Result

_PYTEST = ["env", "--chdir=tools/tests/rxe_run", "python3", "-B", "-m", "pytest"]
_AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--groups=100", "--"]
#: The guest test that runs rdma-core's suite.
_RDMA_CORE = "upstream/test_rdma_core.py"


def run(text: str) -> Iterator[Result]:
    """Runs the tests whose names contain `text`."""
    yield from cargo.run(text, "rxe-run", "--release")
    yield from _run_pytest(text)
    if text in _RDMA_CORE:
        yield from guests.run("", Driver.RUST, _RDMA_CORE, kernel=NATIVE)


def _run_pytest(text: str) -> Iterator[Result]:
    with guest.job_folder() as job:
        job.chmod(0o777)
        output = _pytest(job, {}, "--collect-only", "-qq", "--collection=/run/job/collection")
        if not (job / "collection").exists():
            raise HarnessError(f"rxe-run's tests could not be collected:\n{output}")
        collection = json.loads((job / "collection").read_text())
        yield from (Result(*error) for error in collection["errors"].items())
        names = [test["name"] for test in collection["tests"] if text in test["name"]]
        if not names:
            return

        (job / "selection").write_text(json.dumps(names))
        shutil.copy(rxe_run.archive(), job)
        for stage in setup.PLAIN_ROOTS:
            stage.ensure()
        roots = {"/run/roots": paths.PLAIN_ROOTS}
        output = _pytest(job, roots, "--selection=/run/job/selection", "--results=/run/job/results")
        results = job / "results"
        lines = results.read_text().splitlines() if results.exists() else []
        yield from (Result(**json.loads(line)) for line in lines)
        if len(lines) != len(names):
            yield Result("run", f"{output[-8000:]}\npytest ended early")


def _pytest(job: Path, mounts: dict[str, Path], *arguments: str) -> str:
    setup.PACKAGES.ensure()
    line = [*(_AS_NOBODY if os.geteuid() == 0 else ()), *_PYTEST, *arguments]
    environment = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = sandbox.command(line, mounts={"/run/job": job, **mounts}, environment=environment)
    return capture(command)[1]
