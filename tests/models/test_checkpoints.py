import argparse
import hashlib
import http.server
import os
import threading
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn
from torchvision.models import WeightsEnum, get_model, get_model_weights
from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

from detcheck.errors import DetcheckError
from detcheck.models import checkpoints
from detcheck.models.hf import HuggingFaceDetector
from detcheck.models.torchvision import factory

SSDLITE = "ssdlite320_mobilenet_v3_large"


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (str(self.folder),)


def network(layers=2, width=3):
    return nn.Sequential(*(nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width)) for _ in range(layers)))


def load(path, content, **options):
    torch.save(content, path, **options)
    checkpoints.load_into(loaded := network(), checkpoints.read(path), path.name)
    return loaded


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder, and its address on this machine."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(
        ("127.0.0.1", 0), partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("prefix", ["", "module.", "model._orig_mod."])
@pytest.mark.parametrize("container", [None, "state_dict", "model", "model_state_dict"])
def test_a_checkpoint_loads_as_trainers_save_it_and_runs_none_of_its_code(tmp_path, zipped, prefix, container):
    saved = network()
    state = {prefix + name: each for name, each in saved.state_dict().items() if "num_batches" not in name}
    extras = {"args": argparse.Namespace(lr=1), "losses": np.ones(3), "seen": {1}, "trap": Trap(tmp_path / "sprung")}
    content = ({container: state} if container else state) | extras
    loaded = load(tmp_path / "a.pth", content, _use_new_zipfile_serialization=zipped)
    assert torch.equal(loaded[1][0].weight, saved[1][0].weight)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (network(layers=1).state_dict(), "lacks 6 tensors, such as 1.0.bias"),
        (network(layers=3).state_dict(), "has 6 tensors that the model lacks"),
        (network(width=4).state_dict(), "size mismatch for 0.0.weight"),
        (network(), "holds no state dict"),
        ({"model": network()}, "holds no state dict"),
        ([1, 2], "holds no state dict"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(tmp_path, content, cause):
    with pytest.raises(DetcheckError, match=cause):
        load(tmp_path / "a.pth", content)


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_file_that_is_no_checkpoint_is_named(tmp_path, content):
    (tmp_path / "a.pth").write_bytes(content)
    with pytest.raises(DetcheckError, match=r"Cannot read the checkpoint .*a\.pth: \w"):
        checkpoints.read(tmp_path / "a.pth")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_torchscript_is_refused(tmp_path):
    torch.jit.trace(nn.Linear(1, 1), torch.ones(1)).save(tmp_path / "a.pt")
    with pytest.raises(DetcheckError, match="TorchScript"):
        checkpoints.read(tmp_path / "a.pt")


def test_a_failed_download_is_an_error_and_a_damaged_one_is_not_kept(tmp_path, served):
    with pytest.raises(DetcheckError, match=r"Cannot download .*404"):
        checkpoints.download(f"{served}/a.pth")
    torch.save(network().state_dict(), path := tmp_path / "a.pth")
    whole = path.read_bytes()
    path.write_bytes(whole[:500])
    with pytest.raises(DetcheckError, match="damaged, and was removed"):
        checkpoints.download(f"{served}/a.pth")
    path.write_bytes(whole)
    assert "0.0.weight" in checkpoints.download(f"{served}/a.pth")
    path.unlink()
    assert "0.0.weight" in checkpoints.download(f"{served}/a.pth")


def test_a_cached_checkpoint_that_cannot_be_read_is_left_alone(served):
    cached = Path(torch.hub.get_dir()) / "checkpoints" / "mine.pth"
    cached.parent.mkdir(parents=True, exist_ok=True)
    cached.write_bytes(b"half a copy")
    with pytest.raises(DetcheckError, match="left as it is"):
        checkpoints.download(f"{served}/mine.pth")
    assert cached.read_bytes() == b"half a copy"


def test_torchvisions_download_must_match_the_digest_in_its_name(tmp_path, served, monkeypatch):
    torch.save(network().state_dict(), tmp_path / "ssdlite-0123abcd.pth")
    monkeypatch.setattr(get_model_weights(SSDLITE).DEFAULT.value, "url", f"{served}/ssdlite-0123abcd.pth")
    with pytest.raises(DetcheckError, match="invalid hash"):
        factory(SSDLITE)("cpu")
    assert not list(Path(torch.hub.get_dir()).glob("checkpoints/*"))


def test_torchvision_downloads_by_default_and_knows_a_renamed_copy(tmp_path, served, monkeypatch):
    saved = get_model(SSDLITE, weights_backbone=None).state_dict()
    torch.save(saved, copy := tmp_path / "mine.pth")
    name = f"ssdlite-{hashlib.sha256(copy.read_bytes()).hexdigest()[:8]}.pth"
    (tmp_path / name).write_bytes(copy.read_bytes())
    monkeypatch.setattr(get_model_weights(SSDLITE).DEFAULT.value, "url", f"{served}/{name}")
    for detector in (factory(SSDLITE)("cpu"), factory(SSDLITE)("cpu", weights=str(copy))):
        assert all(map(torch.equal, detector.module.state_dict().values(), saved.values()))
        assert detector.published == {"boxes": 21.3}
    torch.save({"model": saved}, copy)
    assert not hasattr(factory(SSDLITE)("cpu", weights=str(copy)), "published")


@pytest.mark.parametrize("name", [SSDLITE, "fasterrcnn_mobilenet_v3_large_320_fpn", "retinanet_resnet50_fpn"])
def test_a_model_fine_tuned_from_trained_weights_loads_in_the_form_that_it_was_trained_in(tmp_path, name):
    with mock.patch.object(WeightsEnum, "get_state_dict"), mock.patch.object(nn.Module, "load_state_dict"):
        trained = get_model(name, num_classes=4)  # as if its backbone had been downloaded
    torch.save(trained.state_dict(), path := tmp_path / "mine.pth")
    options = {}
    if name.startswith("retinanet"):
        with pytest.raises(DetcheckError, match="frozen_eps"):
            factory(name)("cpu", weights=str(path))
        options = {"frozen_eps": 1e-5}
    detector = factory(name)("cpu", weights=str(path), **options)
    assert (repr(detector.module), detector.classes) == (repr(trained), None)


def test_transformers_takes_one_file_as_lightning_saves_it_and_refuses_surplus_tensors(tmp_path):
    sizes = {"hidden_size": 16, "num_attention_heads": 1, "intermediate_size": 16, "use_mid_position_embeddings": False}
    trained = YolosForObjectDetection(YolosConfig(num_hidden_layers=2, **sizes))
    for part in (trained, YolosImageProcessor()):
        part.save_pretrained(tmp_path)
    torch.save({"state_dict": nn.ModuleDict({"model": trained}).state_dict()}, tmp_path / "last.ckpt")
    for file in ("last.ckpt", "model.safetensors"):
        loaded = HuggingFaceDetector(str(tmp_path), "cpu", str(tmp_path / file)).module
        assert all(map(torch.equal, loaded.state_dict().values(), trained.state_dict().values()))
    YolosConfig(num_hidden_layers=1, **sizes).save_pretrained(tmp_path)
    with pytest.raises(DetcheckError, match="tensors that the model lacks"):
        HuggingFaceDetector(str(tmp_path), "cpu")
