import hashlib
import json
import shutil
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from numpy.testing import assert_allclose
from safetensors.torch import load_file, save_file

import merbench
from merbench import Clip, Context, Flow, InputError, PretrainedModel, create
from merbench.core.methods.registry import Registry
from merbench.nn.resnet import Backbone, pretrained_backbone
from merbench.plugins.features import pretrained_networks
from merbench.testing.checks import checks_for
from merbench.testing.trials import Candidate, NotDeclared

from helpers import TINY, experiment, feature_table, write_plugin

DATA = TINY | {"subjects": 2, "clips": 3}
COMMIT = "a" * 40
CLIP = Clip(np.random.default_rng(0).integers(0, 256, (6, 60, 50), dtype=np.uint8))
MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def frozen(model, **options):
    features = {"use": "pretrained", "model": str(model), "layer": 1, "size": 16, "grid": 2} | options
    return experiment(DATA, frozen={"flow": "farneback", "features": features, "classifier": "svm"})


def picture():
    """A (3, 96, 96) pattern from 0 to 1."""
    y, x = np.mgrid[:96, :96] / 95
    return np.stack([x, y, (np.sin(20 * x * y) + 1) / 2]).astype(np.float32)


def scaled(image):
    return torch.tensor((image - MEAN[:, None, None]) / STD[:, None, None], dtype=torch.float32)[None]


def from_the_real_hub(name):
    try:
        return PretrainedModel(name).fetched()
    except InputError as error:
        pytest.skip(f"the hub can't be reached: {error}")


def rewrite(folder, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    change(tensors)
    save_file(tensors, folder / "model.safetensors")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A folder with a random ResNet-18, in half precision so that it is small."""
    folder = tmp_path_factory.mktemp("resnet")
    with torch.random.fork_rng():
        torch.manual_seed(0)
        save_file(Backbone(18).half().state_dict(), folder / "model.safetensors")
    (folder / "config.json").write_text('{"architecture": "resnet18"}')
    return folder


@pytest.fixture
def folder(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "weights"))


@pytest.fixture
def hub(original, tmp_path, monkeypatch):
    """A hub on this machine, with an empty cache. It has the models lab/net, and lab/pickled without safetensors."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(self.path)
            if server.is_down:
                return b""
            model, _, rest = self.path.partition("/resolve/")
            revision, _, name = rest.partition("/")
            content, error = b"", None
            if model not in ("/lab/net", "/lab/pickled"):
                error = "RepoNotFound"
            elif revision not in ("main", COMMIT):
                error = "RevisionNotFound"
            elif model == "/lab/pickled" and name != "config.json":
                error = "EntryNotFound"
            else:
                content = (original / name).read_bytes()
            self.send_response(404 if error else 200)
            etag = hashlib.sha256(content).hexdigest()
            headers = {"X-Error-Code": error, "X-Repo-Commit": COMMIT, "ETag": etag, "Content-Length": len(content)}
            for key, value in headers.items():
                self.send_header(key, value)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.is_down = [], False
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("depth", "count"), [(18, 11_689_512), (34, 21_797_672), (50, 25_557_032)])
def test_the_parameter_counts_are_timms(depth, count):
    with torch.device("meta"):
        network = create("classifier", "resnet", depth=depth).build((3, 28, 28), 1000)
    assert sum(parameter.numel() for parameter in network.parameters()) == count


# The mean over all channels in each quarter of the map, from timm 1.0.32 and from transformers 5.27.1.
@pytest.mark.parametrize(
    ("name", "second", "last"),
    [
        ("timm/resnet18.a1_in1k", [1.33148, 1.43741, 1.38981, 1.75694], [0.12808, 0.1987, 0.24575, 0.40379]),
        ("microsoft/resnet-50", [1.40915, 1.56756, 1.49949, 1.63862], [0.05025, 0.08478, 0.0964, 0.16453]),
    ],
)
def test_published_weights_give_the_maps_of_their_own_libraries(name, second, last):
    network = pretrained_networks.frozen_network(from_the_real_hub(name))
    for layer, expected in ((2, second), (4, last)):
        assert_allclose(network.embed(picture(), layer, 2, scale=True).mean(axis=0).ravel(), expected, atol=1e-4)


def test_a_transformers_map_is_its_patches_in_their_places(tmp_path):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 96, "patch_size": 32}
    network = transformers.ViTForImageClassification(transformers.ViTConfig(**sizes)).eval()
    network.save_pretrained(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.5] * 3}))
    tokens = network.vit(torch.tensor(2 * picture() - 1)[None]).last_hidden_state[0].detach()
    ours = pretrained_networks.frozen_network(PretrainedModel(str(tmp_path))).embed(picture(), 2, 3, scale=True)
    assert_allclose(ours[:, 1, 2], tokens[1 + 3 + 2], atol=1e-5)
    with pytest.raises(InputError, match="such as 96"):
        create("features", "pretrained", model=tmp_path, size=100)
    rewrite(tmp_path, lambda tensors: tensors.pop("vit.layernorm.bias"))
    with pytest.raises(InputError, match=r"none for layernorm\.bias"):
        create("features", "pretrained", model=tmp_path, size=96, grid=1)


def test_the_grid_keeps_where_the_motion_is(original):
    field = np.zeros((128, 128, 2), np.float32)
    field[8:24, 100:116] = 1
    extractor = create("features", "pretrained", model=original, layer=1, size=128, grid=2, normalise="none")
    moved = np.abs(extractor.extract(Flow(field)) - extractor.extract(Flow(0 * field))).sum(axis=0) > 0
    assert moved.tolist() == [[False, True], [False, False]]


def test_each_frame_is_a_picture_of_its_own(original):
    frames = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), dtype=np.uint8)
    extractor = create("features", "pretrained", model=original, at=["onset", "offset"], size=32)
    backbone = pretrained_backbone(PretrainedModel(str(original))).eval()
    expected = [backbone(scaled(frames[t].transpose(2, 0, 1) / 255), 2)[0].detach() for t in (0, 2)]
    assert_allclose(extractor.extract(Clip(frames)), np.concatenate(expected), atol=1e-4)
    assert (extractor.consumes, extractor.needs_apex) == ("clip", False)


@pytest.mark.parametrize("options", [{}, {"at": ["apex"], "subtract_onset": True}])
def test_the_extractor_conforms(original, options):
    parameters = {"model": str(original), "size": 32} | options
    candidate, passed = Candidate(Registry().find("features", "pretrained"), parameters, Path()), 0
    for check in checks_for("features").values():
        try:
            check(candidate)
        except NotDeclared:
            continue
        passed += 1
    assert passed >= 7


@pytest.mark.parametrize("planes", [1, 3, 6])
def test_the_classifier_starts_as_the_pretrained_network_on_any_number_of_planes(original, planes):
    image = picture()[[0, 0, 0] if planes == 1 else [0, 1, 2]]
    X = np.concatenate([image, image])[None, :planes]
    network = create("classifier", "resnet", model=original, size=96).build(X.shape[1:], 3).eval()
    network.scale_for(X)
    last_map = pretrained_backbone(PretrainedModel(str(original))).eval()(scaled(image))
    assert_allclose(network(torch.tensor(X)).detach(), network.head(last_map.mean(dim=(2, 3))).detach(), atol=1e-3)


def test_signed_planes_are_scaled_by_the_training_rows_and_a_random_start_is_noted():
    X = np.random.default_rng(0).normal([5, -2], [3, 0.1], (4, 20, 20, 2)).transpose(0, 3, 1, 2)
    context = Context()
    network = create("classifier", "resnet", epochs=1, size=33).fit(X, np.arange(4) % 2, context=context).network
    assert_allclose(network.mean.ravel()[:2], [5, -2], rtol=0.05)
    assert_allclose(network.std.ravel()[:2], [3, 0.1], rtol=0.05)
    assert any("random weights" in note for note in context.records.notes)


def cut_short(folder):
    (file := folder / "model.safetensors").write_bytes(file.read_bytes()[:1_000_000])


def configured(**config):
    return lambda folder: (folder / "config.json").write_text(json.dumps(config))


def with_tensor(name, tensor):
    return lambda folder: rewrite(folder, lambda tensors: tensors.update({name: tensor}))


FAULTS = {
    "damaged or incomplete": cut_short,
    "has no .safetensors file": lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"),
    "config.json is damaged": lambda folder: (folder / "config.json").write_text("{"),
    "architecture = resnetblur18": configured(architecture="resnetblur18"),
    "downsample_in_bottleneck = True": configured(model_type="resnet", downsample_in_bottleneck=True),
    'of the type "bert"': configured(model_type="bert"),
    "has no tensor layer4.1.bn2.bias": lambda folder: rewrite(folder, lambda own: own.pop("layer4.1.bn2.bias")),
    "a further tensor, layer1.0.se.weight": with_tensor("layer1.0.se.weight", torch.ones(1)),
    "conv1.weight has the shape": with_tensor("conv1.weight", torch.ones(64, 1, 7, 7)),
    "holds NaN": with_tensor("bn1.bias", torch.full((64,), torch.nan)),
    "transformers, which is not installed": configured(model_type="vit"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_faulty_folder_stops_the_run_before_any_work(run, folder, tmp_path, monkeypatch, message):
    monkeypatch.setitem(sys.modules, "transformers", None)
    FAULTS[message](folder)
    with pytest.raises(InputError, match=message):
        run(frozen(folder), "out")
    assert not list(tmp_path.glob("out/cache/flow"))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("features", {"layer": 5}, "layers 1 to 4"),
        ("features", {"layer": 4, "size": 65}, "only 3×3"),
        ("features", {"at": ["apex"], "normalise": "none"}, "Remove one"),
        ("features", {"subtract_onset": True}, "is for frames"),
        ("features", {"model": 18}, "model = 18"),
        ("classifier", {"depth": 50}, "is a ResNet-18"),
        ("classifier", {"weights": __file__}, "Remove one"),
    ],
)
def test_parameters_that_do_not_suit_the_model_are_refused(original, kind, options, message):
    with pytest.raises(InputError, match=message):
        create(kind, "pretrained" if kind == "features" else "resnet", **{"model": original} | options)


@pytest.mark.parametrize(
    ("name", "message", "most_requests"),
    [
        ("lab/nett", 'offers no model "lab/nett", and there is no folder', 1),
        ("lab/net@v2", 'no revision "v2"', 1),
        ("lab/pickled", "has no model.safetensors", 5),
        ("resnet18", "not a name on the Hugging Face hub", 0),
        ("./lab/net", "there is no folder", 0),
        ("", "the name is empty", 0),
    ],
)
def test_a_wrong_name_gets_a_message(hub, name, message, most_requests):
    with pytest.raises(InputError, match=message):
        create("classifier", "resnet", model=name)
    assert len(hub.requests) <= most_requests


def test_only_the_first_use_needs_the_hub(hub, monkeypatch):
    hub.is_down = True
    with pytest.raises(InputError, match="the download failed"):
        PretrainedModel("lab/net").fetched()
    assert len(hub.requests) == 1
    hub.is_down = False
    first = PretrainedModel("lab/net").fetched()
    hub.requests.clear()
    assert PretrainedModel("lab/net").fetched() == first
    assert PretrainedModel(f"lab/net@{COMMIT}").record() == first.record()
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="offline mode is on"):
        PretrainedModel("lab/pickled").fetched()
    assert hub.requests == []


def test_a_run_records_the_weights_and_marks_a_hub_name_like_a_folder(run, hub, original):
    digest = hashlib.sha256((original / "model.safetensors").read_bytes()).hexdigest()[:32]
    loads = pretrained_networks.frozen_network.cache_info().misses
    named = run(frozen("lab/net"), "out")
    assert pretrained_networks.frozen_network.cache_info().misses == loads + 1
    assert named.run["experiment"]["pipelines"][0]["stages"]["features"]["model"] == "lab/net"
    record = named.run["pretrained"]["lab/net"]
    assert (record["source"], record["sha256"]["model.safetensors"]) == (f"lab/net@{COMMIT}", digest)
    from_folder = run(frozen(original), "out")
    assert named.predictions.equals(from_folder.predictions)
    assert named.leaderboard["unknown_weights"][0]
    assert from_folder.leaderboard["unknown_weights"][0]


def test_other_weights_in_a_folder_give_new_results_and_a_rerun_says_so(run, folder):
    first = run(frozen(folder), "out")
    assert run(first.folder / "run.json", "out").run["repeats"]["differences"] == []
    rewrite(folder, lambda tensors: tensors["conv1.weight"].neg_())
    second = run(first.folder / "run.json", "out")
    assert "has other weights" in second.run["repeats"]["differences"][0]
    assert not np.allclose(first.predictions.filter(like="score_"), second.predictions.filter(like="score_"))


def test_weights_that_change_during_a_run_are_not_used(folder):
    model = PretrainedModel(str(folder)).fetched()
    rewrite(folder, lambda tensors: tensors["conv1.weight"].neg_())
    with pytest.raises(InputError, match="changed during the run"):
        model.tensors()


def test_a_saved_extractor_finds_its_weights_elsewhere_and_refuses_others(hub, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, file in (("lab/net", "hub.merbench"), ("weights", "folder.merbench")):
        (model := merbench.fit(frozen(name), out="out", jobs=1)).save(tmp_path / file)
    expected = model.predict(CLIP, cropped=True).scores
    (other := tmp_path / "other machine").mkdir()
    folder = folder.rename(other / "weights")
    monkeypatch.chdir(other)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(other / "hub"))
    hub.requests.clear()
    for file in ("hub.merbench", "folder.merbench"):
        assert merbench.load_model(tmp_path / file).predict(CLIP, cropped=True).scores == expected
    assert {request.split("/")[4] for request in hub.requests} == {COMMIT}
    rewrite(folder, lambda tensors: tensors["conv1.weight"].neg_())
    with pytest.raises(InputError, match=r'pretrained model "weights".* has changed'):
        merbench.load_model(tmp_path / "folder.merbench")


def test_a_saved_resnet_needs_no_model_and_knows_its_depth(folder, tmp_path):
    save_file(Backbone(34).half().state_dict(), folder / "model.safetensors")
    classifier = {"use": "resnet", "model": str(folder), "epochs": 1, "size": 33}
    pipeline = {"flow": "farneback", "features": "flow-image", "classifier": classifier}
    model = merbench.fit(experiment(DATA, tuned=pipeline), out=tmp_path / "out", jobs=1, device="cpu")
    expected = model.predict(CLIP, cropped=True).scores
    shutil.rmtree(folder)
    assert "model" not in model.header["stages"]["classifier"][0]["settings"]
    assert model.predict(CLIP, cropped=True).scores == expected
    assert model.header["trained_on"]["unknown"]


def test_a_third_party_can_have_a_model_as_a_default(run, hub, tmp_path):
    body = """
    class Counting:
        def __init__(self, model: PretrainedModel = PretrainedModel("lab/net")):
            self.model = model
        def fit(self, X, y, context):
            context.note(f"{self.model} at {self.model.revision} has {self.model.shapes()['conv1.weight']}")
        def predict(self, X):
            return np.zeros(len(X), int)
    """
    plugin = write_plugin(tmp_path / "counting.py", body, classifiers={"counting": "Counting"})
    results = run(experiment(feature_table(tmp_path / "f.npz"), own={"classifier": "counting"}), plugins=[plugin])
    assert f"counting: lab/net at {COMMIT} has (64, 3, 7, 7) (5 times)" in results.run["rows"][0]["notes"]
    assert results.leaderboard["unknown_weights"][0]


def test_the_plugin_in_the_manual_works(original):
    page = (Path(__file__).parents[2] / "docs" / "pretrained.md").read_text()
    names = {}
    exec(page.split("```python\n")[1].split("```")[0], names)
    assert names["FirstStage"](PretrainedModel(str(original))).extract(Flow(np.ones((32, 32, 2)))).shape == (64,)
