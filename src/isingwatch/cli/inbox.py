"""The folder beside a state through which a monitor is told things, by whoever may write there."""

import json
import os
import stat
import time
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

from isingwatch.core.arrays import Json
from isingwatch.core.errors import InputError
from isingwatch.core.files import keep_owner, replacing


class Inbox:
    def __init__(self, state: Path) -> None:
        self._state = state.resolve()
        self.folder = Path(f"{self._state}.inbox")

    def put(self, order: Json) -> str:
        """Its name. Once this returns, the order outlasts a crash."""
        with suppress(FileExistsError):
            self.folder.mkdir()
            keep_owner(self._state, self.folder)
            # Those who could replace the state itself may write here.
            if not self._is_in_public:
                self.folder.chmod(stat.S_IMODE(self._state.parent.stat().st_mode))
        if not self._is_trusted:
            raise InputError(f"{self.folder} is not its state's owner's, so the monitor does not read it")
        path = self.folder / f"{time.time_ns()}-{uuid.uuid4().hex}.json"
        with replacing(path, "the request") as file:
            file.write(json.dumps(order).encode())
        # The monitor may run as another user.
        with suppress(FileNotFoundError):
            path.chmod(0o644)
        return path.stem

    def waiting(self) -> dict[str, Any]:
        """By name, oldest first. None stands for one that is not JSON."""
        orders: dict[str, Any] = {}
        with suppress(OSError):
            for path in sorted(self.folder.glob("*.json")) if self._is_trusted else ():
                try:
                    orders[path.stem] = json.loads(path.read_bytes()) if path.is_file() else None
                except (ValueError, RecursionError):
                    orders[path.stem] = None
                except OSError:
                    continue
        return orders

    def holds(self, name: str) -> bool:
        return (self.folder / f"{name}.json").exists()

    def remove(self, name: str) -> None:
        with suppress(OSError):
            (self.folder / f"{name}.json").unlink()

    @property
    def _is_in_public(self) -> bool:
        """As in /tmp, where anyone may make a file, and nobody may replace another's."""
        return bool(self._state.parent.stat().st_mode & stat.S_ISVTX)

    @property
    def _is_trusted(self) -> bool:
        owner = self.folder.lstat().st_uid
        return os.name != "posix" or not self._is_in_public or owner in (0, self._state.stat().st_uid)
