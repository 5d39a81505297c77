"""A writer's hidden folder beside its destination, and how writers keep out of each other's way.

Object stores and many cluster file systems have no locks, so writers signal with small files:

    .NAME.partial-ID/        the stage, which holds new/NAME
    .NAME.partial-ID.alive   when its writer last gave a sign of life
    .NAME.partial-ID.turn    its writer is changing the destination, or asks to
"""

import contextlib
import hashlib
import logging
import os
import random
import re
import socket
import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import psutil

BEAT_SECONDS = 10
LAPSE_SECONDS = 120  # of silence, after which a writer counts as dead
_ALIVE, _TURN, _INTACT = ".alive", ".turn", "/intact"
_ID = "[0-9a-f]{8}-[0-9]+-[0-9a-f]{8}"  # the machine, the process, and chance
# What GDAL and GIS programs keep about a file. Names without its ending may be another file's.
_SIDECAR = r"(?i:\.(aux\.xml|aux|ovr|msk|vat\.dbf|vat\.cpg))+"

logger = logging.getLogger("dfuzzy")


def _machine() -> str:
    """The same for two processes only if a process id means the same to both."""
    ids = os.path.basename(os.path.realpath("/proc/self/ns/pid"))  # containers share host names
    return hashlib.sha256(f"{socket.gethostname()} {ids}".encode()).hexdigest()[:8]


def _new_id() -> str:
    return f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"


@dataclass(frozen=True, repr=False)  # a file system's repr may hold credentials
class Stage(ABC):
    """The stage of one writer of `folder/name`. Paths are literal, never globs."""

    pause: ClassVar[float]  # the most seconds between requests for the turn

    fs: Any
    folder: str  # with no "/" at its end
    name: str
    writer: str = field(default_factory=_new_id)

    @property
    def destination(self) -> str:
        """What the write replaces."""
        return f"{self.folder}/{self.name}"

    @property
    def path(self) -> str:
        """The hidden folder."""
        return f"{self.folder}/.{self.name}.partial-{self.writer}"

    @property
    def new(self) -> str:
        """Where to write. It has the destination's name, so sidecars get theirs."""
        return f"{self.path}/new/{self.name}"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Show other writers that the stage is in use, and remove it afterwards."""
        self.fs.pipe_file(self.path + _ALIVE, b"")  # empty, since the dead may fill the disk
        self._beat()
        done = threading.Event()

        def beat() -> None:
            while not done.wait(BEAT_SECONDS):
                self._beat()

        heart = threading.Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # the next writer will try again
                if not self._is_cut_off():
                    self._remove()
            done.set()
            heart.join()
            with contextlib.suppress(OSError):
                self._unlink(self.path + _ALIVE)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Be the only writer that touches the destination, after clearing up for dead ones."""
        deadline, has_said = time.monotonic() + LAPSE_SECONDS + BEAT_SECONDS, False
        try:
            while True:
                # Each asks before it looks, so of two that ask at least one sees the other.
                self.fs.pipe_file(self.path + _TURN, b"")
                others = self._others()
                dead = [stage for stage in others if not stage._is_alive()]
                rivals = [stage for stage, asks in others.items() if asks and stage not in dead]
                if not rivals:
                    break
                self._unlink(self.path + _TURN)
                if time.monotonic() > deadline:
                    raise FileExistsError(
                        f"another job is writing {self.destination}; wait for it, or choose "
                        f"another path (if there is none, remove {rivals[0].path}{_ALIVE})"
                    )
                if not has_said:
                    logger.info("waiting for another job that writes %s", self.destination)
                    has_said = True
                time.sleep(random.SystemRandom().uniform(0, self.pause))
            for stage in dead:
                if stage._is_cut_off():
                    stage._recover()
                with contextlib.suppress(OSError):  # they may be another user's
                    stage._remove()
                    self._unlink(stage.path + _TURN)
                    self._unlink(stage.path + _ALIVE)
            yield
        finally:
            self._unlink(self.path + _TURN)

    def begin(self) -> None:
        """Make the stage."""
        self.fs.pipe_file(self.path + _INTACT, b"")

    def check_intact(self) -> None:
        """Refuse to publish a stage that was taken for a dead writer's."""
        if not self._exists(self.path + _INTACT):
            raise OSError(
                f"the unfinished {self.destination} was removed, perhaps by another job while "
                "this one was suspended; write it again"
            )

    def sidecars(self, folder: str) -> list[str]:
        """The names in a folder that belong to a file of the destination's name."""
        pattern = re.compile(re.escape(self.name) + _SIDECAR)
        return list(filter(pattern.fullmatch, self._names(folder)))

    @abstractmethod
    def publish(self) -> None:
        """Put what is staged in the destination's place. It needs the turn."""

    @abstractmethod
    def _is_cut_off(self) -> bool:
        """Whether `publish` stopped halfway, so that the stage holds the only whole result."""

    @abstractmethod
    def _recover(self) -> None:
        """Put that result at the destination. It needs the turn."""

    @abstractmethod
    def _names(self, folder: str) -> list[str]:
        """What a folder holds now."""

    @abstractmethod
    def _remove_contents(self) -> None:
        """Remove the stage and all that is in it."""

    def _remove(self) -> None:
        self._unlink(self.path + _INTACT)
        self._remove_contents()

    def _beat(self) -> None:
        with contextlib.suppress(Exception):  # the write itself reports a failing store
            self.fs.pipe_file(self.path + _ALIVE, str(int(time.time())).encode())

    def _others(self) -> dict[Self, bool]:
        """The other writers' stages, and whether each asks for the turn."""
        names = set(self._names(self.folder))
        prefix = f".{self.name}.partial-"
        pattern = re.compile(rf"{re.escape(prefix)}({_ID})({_ALIVE}|{_TURN})?")
        writers = {found[1] for found in map(pattern.fullmatch, names) if found} - {self.writer}
        return {replace(self, writer=x): prefix + x + _TURN in names for x in writers}

    def _is_alive(self) -> bool:
        machine, process, _ = self.writer.split("-")
        try:
            if machine == _machine() and psutil.Process(int(process)).status() == "zombie":
                return False
            said = self.fs.cat_file(self.path + _ALIVE)
        except (psutil.NoSuchProcess, FileNotFoundError):
            return False
        except (psutil.AccessDenied, PermissionError):
            return True
        return not said.isdigit() or time.time() - int(said) < LAPSE_SECONDS  # or in mid-beat

    def _exists(self, path: str) -> bool:
        self.fs.invalidate_cache()
        return bool(self.fs.exists(path))

    def _unlink(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.fs.rm_file(path)
