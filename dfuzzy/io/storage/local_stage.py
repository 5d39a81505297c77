"""Publishing on this machine's file systems, by renaming. A swap that is cut off is undone."""

import contextlib
import os
import shutil

from dfuzzy.io.storage.stage import Stage

_CLEARED = "/cleared"  # all that is old has been set aside, so any sidecar in place is new


class LocalStage(Stage):
    """A stage on a file system that renames."""

    pause = 0.05

    def begin(self) -> None:
        """Make the stage."""
        os.makedirs(f"{self.path}/new")
        super().begin()

    def publish(self) -> None:
        """The file leaves first and comes last, so it is never seen with another's sidecars."""
        stale, fresh = self.sidecars(self.folder), self.sidecars(f"{self.path}/new")
        if os.path.isfile(self.new):
            for name in (self.name, *fresh):  # some file systems report a full disk only now
                with open(f"{self.path}/new/{name}", "r+b") as file:
                    os.fsync(file.fileno())
        try:
            if stale or fresh or os.path.isdir(self.new) or os.path.isdir(self.destination):
                os.mkdir(f"{self.path}/old")
                for name in [self.name] * os.path.exists(self.destination) + stale:
                    os.rename(f"{self.folder}/{name}", f"{self.path}/old/{name}")
                self.fs.pipe_file(self.path + _CLEARED, b"")
            for name in (*fresh, self.name):
                os.replace(f"{self.path}/new/{name}", f"{self.folder}/{name}")
        except BaseException:
            if self._is_cut_off():
                self._recover()
            raise

    def _is_cut_off(self) -> bool:
        has_begun = os.path.exists(f"{self.path}/old") and os.path.exists(self.new)
        return has_begun and not os.path.exists(self.destination)

    def _recover(self) -> None:
        old = f"{self.path}/old"
        if os.path.exists(self.path + _CLEARED):
            for name in self.sidecars(self.folder):
                os.remove(f"{self.folder}/{name}")
            os.remove(self.path + _CLEARED)
        for name in sorted(os.listdir(old), reverse=True):  # sidecars' names are the longer
            os.rename(f"{old}/{name}", f"{self.folder}/{name}")
        os.rmdir(old)

    def _names(self, folder: str) -> list[str]:
        return os.listdir(f"{folder}/")

    def _remove_contents(self) -> None:
        with contextlib.suppress(OSError):  # HDF5 never closes a file that failed, nor frees it
            os.truncate(self.new, 0)
        shutil.rmtree(self.path, ignore_errors=True)
