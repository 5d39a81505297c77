"""HTTP input and credentials. S3 is in system_tests."""

import base64
import logging
import threading
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
import xarray as xr
from click.testing import CliRunner

import dfuzzy
from dfuzzy.cli.main import commands
from dfuzzy.io.storage.redaction import redacted
from dfuzzy.io.write.destination import Destination
from tests.stores import assert_same_fit, new_model, write_scene

SECRET = "hunter2"
AUTHORIZATION = "Basic " + base64.b64encode(f"ann:{SECRET}".encode()).decode()


class Guarded(SimpleHTTPRequestHandler):
    def send_head(self):
        if self.headers["Authorization"] != AUTHORIZATION and f"sig={SECRET}" not in self.path:
            return self.send_error(401)
        if self.path.startswith("/broken.zarr/scene/0.1.0"):
            return self.send_error(500)
        return super().send_head()

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    for name in ("scene", "broken"):
        write_scene(folder / f"{name}.zarr", (128, 128), (8, 32, 128))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Guarded, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield folder, f"127.0.0.1:{server.server_port}"
        server.shutdown()


WAYS = {
    "password": lambda where: dfuzzy.open_data(f"http://ann:{SECRET}@{where}"),
    "header": lambda where: dfuzzy.open_data(
        f"http://{where}", {"headers": {"Authorization": AUTHORIZATION}}
    ),
    "signature": lambda where: dfuzzy.open_data(f"http://{where}", {"params": {"sig": SECRET}}),
    "xarray": lambda where: xr.open_zarr(f"http://ann:{SECRET}@{where}"),
}


def assert_clean(text):
    assert SECRET not in str(text)
    assert AUTHORIZATION.split()[1] not in str(text)


@pytest.mark.parametrize("opened", WAYS.values(), ids=WAYS)
def test_workers_read_http_and_keep_no_credential(opened, site, client, tmp_path, caplog):
    caplog.set_level(logging.DEBUG, "dfuzzy")
    folder, host = site
    X = opened(f"{host}/scene.zarr")
    model = new_model(checkpoint=tmp_path / "checkpoint").fit(X)
    assert_same_fit(model, new_model().fit(folder / "scene.zarr"), 1e-6)
    model.to_zarr(X, tmp_path / "out.zarr")
    with pytest.raises(OSError, match=r"cannot read chunk 0/1/0 of 'scene' .500") as caught:
        new_model().fit(opened(f"{host}/broken.zarr"))

    assert_clean(traceback.format_exception(caught.value, limit=0))
    assert_clean([caplog.text, model, model.__getstate__(), model.plan(X)])
    assert_clean([client.get_worker_logs(), client.get_scheduler_logs(), client.get_events()])
    assert_clean(client.run_on_scheduler(lambda dask_scheduler: str(dask_scheduler.transition_log)))
    assert_clean([file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()])


@pytest.mark.parametrize(
    "url", ["http://ann:{0}@{1}/absent", "http://bob:{0}@{1}/scene.zarr", "http://{1}/x?sig={0}"]
)
def test_errors_show_no_credential(url, site, tmp_path):
    url = url.format(SECRET, site[1])
    for arguments in ([url, str(tmp_path / "out")], [str(site[0] / "scene.zarr"), url]):
        ended = CliRunner().invoke(commands, ["fit", *arguments, "--clusters", "2"])
        assert ended.stderr.startswith("Error: ")
        assert ended.stderr.count("\n") == 1
        assert_clean(ended.output)
    for call in (dfuzzy.load, Destination):
        with pytest.raises((OSError, ValueError)) as caught:
            call(url)
        assert_clean(traceback.format_exception(caught.value, limit=0))


def test_redaction_leaves_other_text_alone():
    plain = "is it s3://bucket/a.zarr? Use m=2, or ask ann@example.org (tcp://127.0.0.1:8786)"
    assert redacted(plain) == plain
    assert redacted("'ftp://a:p@ss@host/x?a=1&b=2'") == "'ftp://***@host/x?***'"


def test_an_object_store_never_shows_half_a_file():
    with pytest.raises(ZeroDivisionError), Destination("memory://a/b.csv").opened() as file:  # noqa: PT012
        file.write(b"half")
        file.write(1 / 0)
    assert not fsspec.filesystem("memory").find("/a")
