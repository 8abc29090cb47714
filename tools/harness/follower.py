# SPDX-License-Identifier: GPL-2.0
"""Reads a file while a guest appends to it."""

from pathlib import Path


class Follower:
    """A position in a growing file, which need not exist yet."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0

    def read(self) -> bytes:
        """What has been added since the last call."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                data = file.read()
        except FileNotFoundError:
            return b""
        self._offset += len(data)
        return data

    def lines(self) -> list[str]:
        """The complete lines that have been added since the last call."""
        complete, _, partial = self.read().rpartition(b"\n")
        self._offset -= len(partial)
        return complete.decode(errors="replace").splitlines()
