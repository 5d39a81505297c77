"""A cluster's description. It is data: known settings with plain values, and never code."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml
from dask.utils import parse_bytes, parse_timedelta

from dfuzzy.extras import require_extra

LOOPBACK_HTTP = "127.0.0.1:0"
_CERTIFICATES = ("ca_file", "cert", "key")
_WORD = r"[\w./:@%+=,~][\w./:@%+=,~-]*"  # a shell leaves it alone, and it is no option


def _require(holds: Any, value: Any) -> Any:
    if not holds:
        raise ValueError
    return value


def _count(value: Any) -> Any:
    return _require(type(value) is int and value > 0, value)


def _text(pattern: str) -> Callable[[Any], str]:
    return lambda value: str(
        _require(type(value) in (str, int) and re.fullmatch(pattern, str(value)), value)
    )


def _several(read: Callable[[Any], Any]) -> Callable[[Any], list[Any]]:
    return lambda value: [read(item) for item in _require(isinstance(value, list), value)]


def _path(value: Any) -> str:
    return _text(r".+")(os.path.expanduser(value))


def _size(value: Any) -> int:
    return int(_require(isinstance(value, str), _count(parse_bytes(value))))


def _tls(value: Any) -> Any:
    if isinstance(value, bool):
        return value
    _require(isinstance(value, Mapping) and set(value) == set(_CERTIFICATES), value)
    return {name: os.path.abspath(_path(path)) for name, path in value.items()}


def _variables(value: Any) -> dict[str, str]:
    return {_text(r"\w+")(name): _text(r".*")(text) for name, text in dict(value).items()}


_COUNT = _count, "a whole number from 1"
_NAME = _text(_WORD), "one word, without quotes or shell characters"
_PATH = _path, "a path"
_SIZE = _size, "a size with its unit, such as 8GiB"
_SETTINGS: dict[str, tuple[Callable[[Any], Any], str]] = {
    **dict.fromkeys(["n_workers", "threads_per_worker", "jobs", "cores", "processes"], _COUNT),
    **dict.fromkeys(["port", "dashboard_port"], _COUNT),
    **dict.fromkeys(["scheduler", "username", "interface", "queue", "account"], _NAME),
    **dict.fromkeys(["resource_spec", "name", "namespace", "image", "service_account"], _NAME),
    **dict.fromkeys(["secret", "volume_claim"], _NAME),
    **dict.fromkeys(["python", "local_directory", "log_directory", "shared_directory"], _NAME),
    **dict.fromkeys(["known_hosts", "identity_file"], _PATH),
    **dict.fromkeys(["memory_limit", "memory"], _SIZE),
    "address": (_text(r"(tcp://|tls://)?([\w.-]+|\[[\w:.]+\]):\d+"), "like tcp://host:8786"),
    "hosts": (lambda value: _several(_NAME[0])(_require(value, value)), "a list of host names"),
    "directives": (_several(_text(r"-[ -~]+")), "a list of options, such as --qos=long"),
    # Without quotes, YAML reads 1:30:00 as a number of seconds, and SLURM that as minutes.
    "walltime": (
        lambda value: _text(r"[\d:-]+")(_require(isinstance(value, str), value)),
        'a time in quotes, such as "01:30:00"',
    ),
    "wait": (
        lambda value: _require(parse_timedelta(value) > 0, parse_timedelta(value)),
        "a time, such as 90s",
    ),
    "tls": (_tls, f"true, false, or the paths {', '.join(_CERTIFICATES)}"),
    "env": (_variables, "names with their values"),
}

_WORKERS = "n_workers threads_per_worker memory_limit"
_QUEUE = (
    "jobs processes queue account walltime directives interface python local_directory "
    "log_directory shared_directory dashboard_port tls"
)
# The settings that each kind must have, and those that it may have.
_KINDS = {
    "local": ("", f"{_WORKERS} local_directory dashboard_port tls"),
    "scheduler": ("address", "tls"),
    "ssh": (
        "hosts",
        f"scheduler username port identity_file known_hosts python interface {_WORKERS} "
        "local_directory dashboard_port tls",
    ),
    "slurm": ("cores memory", _QUEUE),
    "pbs": ("cores memory", f"{_QUEUE} resource_spec"),
    "kubernetes": (
        "image memory_limit",
        "name namespace n_workers threads_per_worker env secret service_account volume_claim",
    ),
}


class Config(dict[str, Any]):
    """The checked settings of one kind of cluster."""

    def __init__(self, settings: Any, origin: str = "the cluster's settings") -> None:
        kind = settings.get("kind") if isinstance(settings, Mapping) else None
        if not isinstance(kind, str) or kind.lower() not in _KINDS:
            raise ValueError(f"{origin} must have a `kind`, one of {', '.join(_KINDS)}")
        self.kind = kind.lower()
        required, optional = (names.split() for names in _KINDS[self.kind])
        known = [*required, *optional, "wait"]
        for key, value in settings.items():
            name = str(key).replace("-", "_")
            if name != "kind" and name not in known:
                raise ValueError(
                    f"{origin}: {key!r} is no setting of a {self.kind} cluster, and a config "
                    f"never names code; choose from {', '.join(sorted(known))}"
                )
            if name != "kind" and value is not None:
                read, rule = _SETTINGS[name]
                try:
                    self[name] = read(os.fspath(value) if isinstance(value, Path) else value)
                except (ValueError, TypeError, KeyError, IndexError):
                    raise ValueError(f"{origin}: {key} must be {rule}") from None
        if missing := [name for name in required if name not in self]:
            raise ValueError(f"{origin}: a {self.kind} cluster needs {' and '.join(missing)}")

    @property
    def dashboard_address(self) -> str:
        """Always on loopback, since the dashboard asks for no password."""
        return f"127.0.0.1:{self.get('dashboard_port', 0)}"

    def pick(self, *names: str) -> dict[str, Any]:
        """Those of the settings that were given."""
        return {name: self[name] for name in names if name in self}

    def security(self) -> Any:
        """Dask's `Security`, with the keys in memory; or None if TLS is off."""
        from distributed import Security

        tls = self.get("tls", self.kind not in ("local", "scheduler"))
        if tls is False:
            return None
        if tls is True and self.kind == "scheduler":
            if not Security().tls_client_cert:  # from Dask's own configuration
                raise ValueError(
                    "a scheduler that runs already has its own certificates; "
                    f"give their paths under `tls`, as {', '.join(_CERTIFICATES)}"
                )
            return Security(require_encryption=True)
        if tls is True:
            require_extra("clusters", "cryptography")
            return Security.temporary()
        try:
            security = security_of(*(Path(tls[name]).read_text() for name in _CERTIFICATES))
            security.get_connection_args("client")
        except (OSError, ValueError) as error:
            raise ValueError(
                f"the files under `tls` cannot be used ({error}); "
                "give PEM certificates, and the key of `cert`"
            ) from error
        return security


def security_of(ca_file: str, cert: str, key: str) -> Any:
    """A `Security` in which every role has the same certificate. These are texts or paths."""
    from distributed import Security

    roles = ("client", "scheduler", "worker")
    own = {f"tls_{role}_cert": cert for role in roles} | {f"tls_{role}_key": key for role in roles}
    return Security(require_encryption=True, tls_ca_file=ca_file, **own)


def worker_certificates(security: Any) -> dict[str, str]:
    """The arguments of `security_of` that a worker needs."""
    return {name: security.get_tls_config_for_role("worker")[name] for name in _CERTIFICATES}


def read_config(run_on: str | os.PathLike[str] | Mapping[str, Any]) -> Config:
    """The settings in a mapping or a YAML file, or those that an address stands for."""
    if isinstance(run_on, Mapping):
        return Config(run_on)
    name = os.fspath(run_on)
    if re.search(r"://|:\d+$", name):
        return Config({"kind": "scheduler", "address": name}, "the scheduler")
    try:
        return Config(yaml.safe_load(Path(name).expanduser().read_bytes()), name)
    except FileNotFoundError as error:
        raise FileNotFoundError(
            f"there is no file {name}; give a cluster's YAML file, or an address like host:8786"
        ) from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" on line {mark.line + 1}" if mark else ""
        problem = getattr(error, "problem", "it is not text")
        raise ValueError(f"{name} is not plain YAML{where}: {problem}") from None
