import json

import numpy as np
import pytest

import merbench
from merbench import InputError, create, media

from helpers import (
    BI_WOOF,
    blobs,
    experiment,
    feature_table,
    merbench_process,
    texture,
    write_image,
    write_plugin,
    write_video,
)

FACES = {"use": "synthetic", "subjects": 3, "clips": 8, "frames": 6, "height": 102, "width": 84, "motion": 2.5}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    pipeline = BI_WOOF | {"augmenter": "mirror", "adapter": "standardise", "tune": {"classifier.C": [1e-6, 1]}}
    model = merbench.fit(experiment(FACES, p=pipeline), out=folder, jobs=1)
    model.save(folder / "m.merbench")
    return model, folder / "m.merbench"


def test_a_new_process_predicts_the_same_and_mostly_right(fitted, tmp_path):
    model, path = fitted
    samples = list(create("dataset", "synthetic", **{k: v for k, v in FACES.items() if k != "use"}, seed=7).samples())[
        :16
    ]
    for i, sample in enumerate(samples):
        for t, frame in enumerate(sample.load().frames):
            write_image(tmp_path / str(i) / f"{t}.png", frame)
    before = [model.predict(sample.load().replace(landmarks=None)) for sample in samples]
    process = merbench_process("predict", path, *(tmp_path / str(i) for i in range(16)), "--json")
    after = json.loads(process.stdout)
    assert [(p["prediction"], p["scores"], p["apex"]) for p in after] == [(p.label, p.scores, p.apex) for p in before]
    assert np.mean([p.label == sample.label for p, sample in zip(before, samples, strict=True)]) > 0.7
    assert model.header["tuned"] == "classifier.C=1"


def test_it_runs_on_a_real_video_and_names_one_without_a_face(fitted, cli, real_data, tmp_path):
    write_video(tmp_path / "wall.mp4", [texture(102, 84)] * 4)
    video = real_data / "faces" / "WolfgangLanger_Pexels.mp4"
    result = cli("predict", fitted[1], "wall.mp4", video, "--onset", 0, "--offset", 30, "--picture", "p.png")
    assert result.exit_code == 2
    assert "wall.mp4: " in result.stderr
    assert "no face" in result.stderr
    assert "Pexels.mp4" in result.stdout
    assert "can't detect lies" in result.stdout
    assert media.read_image(tmp_path / "p.png").std() > 10


@pytest.mark.parametrize("classifier", ["svm", "knn", "softmax", "majority", "random-forest", "src", "relaxed-ksvd"])
def test_a_saved_classifier_answers_as_one_fitted_directly(tmp_path, classifier):
    X, y, subjects = blobs(spread=0.1)
    plan = experiment(
        feature_table(tmp_path / "f.npz", X, y, subjects), p={"adapter": "unit", "classifier": classifier}
    )
    merbench.fit(plan, out=tmp_path, jobs=1).save(tmp_path / "m")
    model = merbench.load_model(tmp_path / "m")
    assert [model.predict(row).label for row in X[:6]] == (["a"] * 6 if classifier == "majority" else y[:6].tolist())


@pytest.mark.parametrize(
    "pipeline",
    [
        {"features": {"use": "stclqp", "blocks": 2}, "classifier": "softmax"},
        {
            "flow": "lucas-kanade",
            "features": "flow-image",
            "adapter": "standardise",
            "classifier": {"use": "ststnet", "epochs": 2},
        },
    ],
)
def test_learnt_features_and_networks_survive_saving(tmp_path, pipeline):
    model = merbench.fit(experiment(FACES | {"subjects": 1}, p=pipeline), out=tmp_path, jobs=1, device="cpu")
    model.save(tmp_path / "m")
    clip = next(create("dataset", "synthetic", frames=6).samples()).load()
    assert merbench.load_model(tmp_path / "m").predict(clip, cropped=True) == model.predict(clip, cropped=True)


PLUGIN = """
class Forgetful:
    def fit(self, X, y): pass
    def predict(self, X): return np.zeros(len(X), int)
class Savable(Forgetful):
    def predict_scores(self, X): return np.ones((len(X), 3))
    def state(self): return {}
    def load_state(self, state): pass
"""


def test_what_cannot_be_saved_or_loaded_is_named(tmp_path):
    plugin = write_plugin(tmp_path / "mine.py", PLUGIN, classifiers={"forgetful": "Forgetful", "savable": "Savable"})

    def fit(**pipeline):
        return merbench.fit(
            experiment(feature_table(tmp_path / "f.npz"), p=pipeline), out=tmp_path, jobs=1, plugins=[plugin]
        )

    for pipeline, message in (
        ({"classifier": "forgetful"}, r'"forgetful" .* has no state'),
        ({"adapter": "zscore", "classifier": "svm"}, "transductive"),
        ({"sweep": {"classifier": ["knn", "svm"]}}, "--variant: .*classifier=knn"),
    ):
        with pytest.raises(InputError, match=message):
            fit(**pipeline)
    fit(classifier="savable").save(tmp_path / "m")
    with pytest.raises(InputError, match=r'"savable", which is not installed. Add --plugin mine.py'):
        merbench.load_model(tmp_path / "m")


def test_a_pickle_a_cut_file_and_a_later_version_are_refused(fitted, tmp_path):
    arrays = dict(np.load(fitted[1]))
    header = json.loads(arrays["header"].tobytes()) | {"format_version": 99}
    np.savez(tmp_path / "later.npz", **arrays | {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    np.savez(tmp_path / "pickle.npz", **arrays | {"classifier/X": np.array([print], object)})
    (tmp_path / "cut.npz").write_bytes(fitted[1].read_bytes()[:-99])
    for name, message in (("later", "format version 99"), ("pickle", "not a model"), ("cut", "damaged")):
        with pytest.raises(InputError, match=message):
            merbench.load_model(tmp_path / f"{name}.npz")
