import hashlib
import http.server
import io
import os
import stat
import threading
import zipfile

import pytest
from helpers import make_yolo

from bench.core.errors import UserError
from bench.data import download
from bench.data.loading import read_dataset
from bench.data.locating import locate
from bench.data.settings import DatasetSettings, DataSource


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


@pytest.fixture
def archive(tmp_path):
    root = make_yolo(tmp_path / "source")
    return zipped({f"Repo-abc/set/{file.relative_to(root)}": file.read_bytes() for file in root.rglob("*.*")})


@pytest.fixture
def fetch(tmp_path):
    """Serves some bytes on loopback, and reads them as a dataset."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(server.content)))
            self.end_headers()
            self.wfile.write(server.content[: server.cut])

    def call(content, sha256=None, cut=None, status=200, labels_only=False):
        server.content, server.cut, server.status = content, cut, status
        link = {"url": f"http://127.0.0.1:{server.server_port}/1", "sha256": sha256}
        if labels_only:
            table = {"url": link["url"], "save_as": "labels.csv"}
            dataset = DatasetSettings(
                name="set", format="yolo", folders=["set"], marker="labels.csv", downloads=[link, table]
            )
            return locate(DataSource(dataset=dataset, data_root=str(tmp_path / "data")), labels_only), server.requests
        dataset = DatasetSettings(
            name="set", format="yolo", folders=["set"], marker="data.yaml", downloads=[link], homepage="HOME"
        )
        return read_dataset(DataSource(dataset=dataset, data_root=str(tmp_path / "data"))), server.requests

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield call
        server.shutdown()


def test_a_missing_dataset_is_fetched_once_and_checked(fetch, archive, capsys):
    for _ in range(2):
        dataset, requests = fetch(archive, hashlib.sha256(archive).hexdigest())
        assert (len(dataset.samples), requests) == (8, 1)
    assert "100%" in capsys.readouterr().err


def test_labels_that_have_files_of_their_own_come_without_the_images(fetch, tmp_path):
    folder, requests = fetch(b"path,label\n", labels_only=True)
    assert ([file.name for file in folder.iterdir()], requests) == (["labels.csv"], 1)
    assert not (tmp_path / "data/set").exists()


def test_downloads_follow_the_umask(fetch, archive, tmp_path):
    before = os.umask(0o027)
    try:
        fetch(b"path,label\n", labels_only=True)
        fetch(archive)
    finally:
        os.umask(before)
    modes = {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "data").rglob("[!.]*")}
    assert modes == {0o750, 0o640}


def test_an_archive_inside_the_archive_is_unpacked(fetch, archive):
    assert len(fetch(zipped({"inner.zip": archive}))[0].samples) == 8


@pytest.mark.parametrize(
    "fault",
    [
        {"sha256": "0" * 64},
        {"cut": 500},
        {"status": 404},
        {"status": 202, "content": b""},
        {"content": b""},
        {"content": b"<html>Sign in</html>"},
        {"content": zipped({"readme.txt": "no data"})},
        {"content": zipped({"data.yaml": "", "../../escaped.txt": "x"})},
    ],
)
def test_a_broken_download_leaves_nothing_and_can_be_repeated(fetch, archive, tmp_path, fault):
    with pytest.raises(UserError, match=r"could not be downloaded.*HOME.*data/set.*dataset=demo"):
        fetch(**{"content": archive, **fault})
    assert {path.name for path in (tmp_path / "data").iterdir()} <= {".set.lock"}
    assert not (tmp_path / "escaped.txt").exists()
    assert len(fetch(archive)[0].samples) == 8


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_names_with_no_utf8_flag_lose_no_letter(fetch, archive, encoding):
    renamed = archive.replace(b"train0.", "Cópia.".encode(encoding).rjust(7, b"_"))
    assert any("Cópia.jpg" in sample.id for sample in fetch(renamed)[0].samples)


def test_an_archive_past_the_limit_is_refused(fetch, archive, monkeypatch):
    monkeypatch.setattr(download, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="past the limit"):
        fetch(archive)


def test_with_no_download_the_message_says_where_and_what_else(bench, tmp_path):
    printed = bench("dataset=pcmmd", "download=false", f"data_root={tmp_path}", fails=True)
    assert all(part in printed for part in ("10.17632/3v2nrxpr9s", str(tmp_path / "pcmmd"), "dataset=demo"))
