"""A file system whose files misbehave as their names say. Children find it through `PYTHONPATH`."""

import ctypes
import io
import os
import time
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem


class Hazard(io.FileIO):
    def read(self, size=-1):
        path = Path(self.name)
        if "crash" in path.name:
            ctypes.string_at(0)
        if "hang" in path.name:
            time.sleep(600)
        hoard = []
        while "greedy" in path.name and len(hoard) < 100:
            hoard.append(os.urandom(1000) * 20_000)
            time.sleep(0.02)
        if "flaky" in path.name and self.tell() and not path.with_suffix(".tried").exists():
            path.with_suffix(".tried").touch()
            raise ConnectionResetError("connection reset")
        if "gated" in path.name:
            path.with_suffix(".opened").touch()
            while not path.with_suffix(".go").exists():
                time.sleep(0.05)
        return super().read(size)


class HazardFileSystem(AbstractFileSystem):
    protocol = "hazard"

    def ls(self, path, detail=True, **_):
        return LocalFileSystem().ls(path, detail)

    def info(self, path, **_):
        return LocalFileSystem().info(self._strip_protocol(path))

    def open(self, path, *_, **__):
        return Hazard(self._strip_protocol(path))
