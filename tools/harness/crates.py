# SPDX-License-Identifier: GPL-2.0
"""The module's crates, from the commands that Kbuild saved when it compiled them."""

import shlex
from dataclasses import dataclass
from itertools import pairwise, takewhile

from harness import driver

#: The module's build folder, as a sandbox sees it.
FOLDER = f"/out/{driver.output().parent.name}"


@dataclass(frozen=True)
class Crate:
    """One run of rustc in `FOLDER`."""

    environment: dict[str, str]
    options: list[str]
    root: str

    def values(self, option: str) -> list[str]:
        """What follows each use of `option`."""
        return [value for name, value in pairwise(self.options) if name == option]

    @property
    def name(self) -> str:
        """What other crates call it."""
        return self.values("--crate-name")[0]

    @property
    def uses(self) -> list[str]:
        """The names of the crates that it may use, other than `core`."""
        return [value.partition("=")[0] for value in self.values("--extern")]


def build() -> list[Crate]:
    """Builds the module, and returns its crates. Each comes after those that it uses."""
    driver.build()
    folder = driver.output().parent
    objects = (folder / name for name in (folder / "rdma_rxe.mod").read_text().split())
    commands = (file.with_name(f".{file.name}.cmd").read_text() for file in objects)
    return [_parse(command) for command in commands if " --crate-name " in command]


def _parse(saved: str) -> Crate:
    line = saved.partition("\n")[0].partition(" := ")[2]
    words = shlex.split(line.partition(";")[0])
    settings = list(takewhile(lambda word: "=" in word, words))
    # Kbuild exports this one.
    environment = {"RDMA_SYS_GENERATED": f"{FOLDER}/rust/bindings/generated.rs"}
    environment |= dict(setting.split("=", 1) for setting in settings)
    _compiler, *options, root = words[len(settings) :]
    return Crate(environment, options, root)
