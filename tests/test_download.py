import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from typer.testing import CliRunner

from detcheck.cli import app, download
from detcheck.data.dataset import SAMPLE, open_dataset

IMAGES, ANNOTATIONS = download.IMAGE_ARCHIVE.path, download.ANNOTATION_ARCHIVE.path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror, path = self.server, self.path[1:]
        start = int(self.headers.get("Range", "=0-").partition("=")[2][:-1]) if mirror.honours_ranges else 0
        mirror.requests.append((path, start))
        if path not in mirror.files:
            return self.send_error(404)
        body = mirror.files[path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[: mirror.cuts.pop(0)] if path == IMAGES and mirror.cuts else body)

    def log_message(self, *_):
        pass


class Mirror(ThreadingHTTPServer):
    """Serves the bundled sample under COCO's paths."""

    def __init__(self, monkeypatch, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.monkeypatch, self.folder = monkeypatch, folder
        self.files, self.requests, self.cuts, self.honours_ranges = {}, [], [], True
        self.coco = json.loads(next(SAMPLE.rglob("*.json")).read_text())
        self.pictures = {f"val2017/{path.name}": path.read_bytes() for path in SAMPLE.rglob("*.jpg")}
        self.publish()

    def publish(self):
        self.files = dict(self.pictures)
        contents = {"IMAGE": self.pictures, "ANNOTATION": {download.ANNOTATIONS: json.dumps(self.coco)}}
        for (kind, members), path in zip(contents.items(), (IMAGES, ANNOTATIONS), strict=True):
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, content)
            self.files[path] = content = buffer.getvalue()
            record = download.Archive(path, len(content), hashlib.sha256(content).hexdigest())
            self.monkeypatch.setattr(download, f"{kind}_ARCHIVE", record)

    def run(self, *options, status=0):
        self.requests.clear()
        address = f"--mirror=http://127.0.0.1:{self.server_port}/"
        result = CliRunner().invoke(app, ["download", str(self.folder), address, *options])
        assert result.exit_code == status, result.output
        return result.output

    def holds(self, images=None):
        expected, got = open_dataset(SAMPLE, images=images), open_dataset(self.folder)
        return (got.image_digests, got.annotation_digests) == (expected.image_digests, expected.annotation_digests)


@pytest.fixture
def mirror(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "PAUSE_S", 0)
    with Mirror(monkeypatch, tmp_path / "deep" / "coco") as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_whole_set_arrives_and_a_second_run_fetches_only_what_was_damaged(mirror):
    assert "holds 48 images" in mirror.run()
    assert mirror.holds()
    assert not list(mirror.folder.rglob("*.zip"))
    damaged = next(mirror.folder.glob("val2017/*.jpg"))
    damaged.write_bytes(damaged.read_bytes()[:2000])
    mirror.run()
    assert mirror.requests == [(f"val2017/{damaged.name}", 0)]
    assert mirror.holds()


def test_a_subset_is_the_one_that_the_suite_chooses_and_can_be_extended(mirror):
    mirror.run("--images=6")
    assert len(mirror.requests) == 1 + 6
    assert mirror.holds(images=6)
    mirror.run()
    assert mirror.requests == [(IMAGES, 0)]
    assert "already holds more" in mirror.run("--images=6", status=2)
    assert mirror.holds()


@pytest.mark.parametrize(("honours_ranges", "starts"), [(True, [0, 1000, 3000]), (False, [0, 0, 0])])
def test_a_dropped_connection_carries_on(mirror, honours_ranges, starts):
    mirror.cuts, mirror.honours_ranges = [1000, 2000], honours_ranges
    mirror.run()
    assert mirror.requests[1:] == [(IMAGES, start) for start in starts]
    assert mirror.holds()


def test_a_run_that_gave_up_leaves_no_data_set_and_the_next_resumes(mirror):
    mirror.cuts = [5000, 0, 0, 0]
    assert "Run the command again to resume" in mirror.run(status=2)
    assert not (mirror.folder / download.ANNOTATIONS).exists()
    mirror.run()
    assert mirror.requests == [(IMAGES, 5000)]
    assert mirror.holds()


@pytest.mark.parametrize(("change", "cause"), [(lambda zip: zip[::-1], "checksum"), (lambda zip: zip * 2, "larger")])
def test_a_wrong_archive_is_discarded_unopened(mirror, change, cause):
    mirror.files[IMAGES] = change(mirror.files[IMAGES])
    assert cause in mirror.run(status=2)
    assert not [*mirror.folder.rglob("*.zip"), *mirror.folder.rglob("*.jpg")]


@pytest.mark.parametrize(("body", "cause"), [(b"<html>Sign in</html>", "is not the image"), (None, "404")])
def test_a_wrong_single_image_is_refused(mirror, body, cause):
    mirror.files = {ANNOTATIONS: mirror.files[ANNOTATIONS]} | (dict.fromkeys(mirror.pictures, body) if body else {})
    assert cause in mirror.run("--images=3", status=2)
    assert not list(mirror.folder.rglob("*.jpg"))


def test_nothing_is_written_outside_the_folder(mirror, tmp_path):
    mirror.pictures["../escaped.jpg"] = b"x"
    mirror.coco["images"][0]["file_name"], name = "../../escaped.jpg", mirror.coco["images"][0]["file_name"]
    mirror.publish()
    assert "not a plain file name" in mirror.run(status=2)
    mirror.coco["images"][0]["file_name"], mirror.folder = name, tmp_path / "deep" / "again"
    mirror.publish()
    mirror.run()
    assert not list(tmp_path.rglob("escaped.jpg"))


def test_annotations_that_the_user_edited_are_not_overwritten(mirror):
    mirror.run("--images=3")
    (mirror.folder / download.ANNOTATIONS).write_text("mine")
    assert "Choose another folder" in mirror.run(status=2)
    assert (mirror.folder / download.ANNOTATIONS).read_text() == "mine"
