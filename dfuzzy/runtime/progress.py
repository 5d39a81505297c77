"""Progress for people: a bar in a terminal or a notebook, and otherwise a line now and then."""

import contextlib
import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TextIO

logger = logging.getLogger("dfuzzy")

_TICK_SECONDS = 0.2
_BAR_SECONDS = 0.5  # shorter work gets no bar, which would only flicker
_LINE_SECONDS = 5.0

_current: ContextVar["Progress | None"] = ContextVar("progress", default=None)
_log_stream: ContextVar[TextIO | None] = ContextVar("log_stream", default=None)


@contextlib.contextmanager
def log_shown_on(stream: TextIO) -> Iterator[None]:
    """Say that people read dfuzzy's log on this stream, so that it may have bars."""
    token = _log_stream.set(stream)
    try:
        yield
    finally:
        _log_stream.reset(token)


def watching() -> "Progress | None":
    """The progress that this thread's work counts towards, if any is shown."""
    return _current.get()


class Progress:
    """Shows one activity after another. Its own thread draws, so a stalled one is seen as such."""

    def __init__(self, verbose: bool) -> None:
        self._say: Any = print if verbose else logger.info
        stream = sys.stdout if verbose else _log_stream.get()
        is_live = stream and (stream.isatty() or type(stream).__module__.startswith("ipykernel"))
        self._stream = stream if is_live else None
        self._bar: Any = None
        self._lock, self._ended = threading.RLock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)
        self.begin("starting")

    @contextlib.contextmanager
    def shown(self) -> Iterator["Progress"]:
        """Draw until the block ends."""
        token = _current.set(self)
        self._ticker.start()
        try:
            yield self
        finally:
            _current.reset(token)
            self._ended.set()
            self._ticker.join()
            self.begin("")

    def begin(self, name: str, n_rows: int | None = None, after: str | None = None) -> None:
        """Turn to another activity, after a message about the last."""
        with self._lock:
            if self._bar is not None:
                self._bar.close()
            self._bar, self._name, self._total, self._done = None, name, n_rows, 0.0
            if after:
                self._say(after)
            self._started = self._said = time.time()  # tqdm's clock

    def advance(self, n_rows: float) -> None:
        """Count rows as done, from any thread."""
        with self._lock:
            self._done += n_rows

    def _tick(self) -> None:
        while not self._ended.wait(_TICK_SECONDS):
            with self._lock:
                self._draw(time.time())

    def _draw(self, now: float) -> None:
        if now - self._said < (_BAR_SECONDS if self._stream else _LINE_SECONDS):
            return
        from tqdm import tqdm

        done, units = int(self._done), dict[str, Any](unit=" rows", unit_scale=True)
        if not self._stream:
            self._said, line = now, dict[str, Any](prefix=f"{self._name} ...", ncols=0, **units)
            self._say(tqdm.format_meter(done, self._total or 0, now - self._started, **line))
            return
        if self._bar is None:
            look = dict[str, Any](leave=False, dynamic_ncols=True, smoothing=0, file=self._stream)
            self._bar = tqdm(desc=self._name, total=self._total, **look, **units)
            self._bar.start_t = self._started
        self._bar.n = done
        self._bar.refresh()
