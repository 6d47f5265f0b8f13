import cv2
import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import savemat

from merbench import InputError, create, media

from helpers import experiment, write_image

RAMP = np.tile(np.arange(256), (4, 1))
PLANES = np.random.default_rng(0).normal(size=(5, 7, 6, 3)).astype(np.float32)


def save_v73(path, **arrays):
    """MATLAB's version 7.3, written from its description: HDF5 after a header, with every array transposed."""

    def put(group, name, value):
        if isinstance(value, dict):
            inner = group.create_group(name)
            return [put(inner, *field) for field in value.items()]
        if sparse.issparse(value):
            put(group, name, {"data": value.data, "ir": value.indices, "jc": value.indptr})
            return group[name].attrs.create("MATLAB_sparse", value.shape[0])
        if isinstance(value, list):
            cells = file.require_group("#refs#")
            item = group.create_dataset(
                name, data=[[put(cells, f"{name}{i}", cell).ref for i, cell in enumerate(value)]], dtype=h5py.ref_dtype
            )
        elif isinstance(value, str):
            item = group.create_dataset(name, data=np.array([[ord(char)] for char in value], np.uint16))
        else:
            item = group.create_dataset(name, data=np.transpose(value))
        item.attrs["MATLAB_class"] = np.bytes_({list: "cell", str: "char"}.get(type(value), "double"))
        return item

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in arrays.items():
            put(file, name, value)
    with path.open("r+b") as stream:
        stream.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def save(path, **arrays):
    if path.suffix == ".npy":
        np.save(path, next(iter(arrays.values())))
    elif path.suffix == ".npz":
        np.savez(path, **arrays)
    elif path.stem == "v73":
        save_v73(path, **arrays)
    else:
        savemat(path, arrays)
    return path


def frames_of(folder, images, suffix):
    for t, image in enumerate(images):
        write_image(folder / f"{t}{suffix}", image)
    return np.asarray(media.read_any(folder, "clip").frames)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pgm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_deep_frames_keep_their_contrast_by_one_scale(tmp_path, bits, suffix):
    """The first frame is dark. With a scale of its own it would be as bright as the second."""
    bright = (RAMP << (bits - 8)).astype(np.uint16)
    assert_array_equal(frames_of(tmp_path, [bright // 4, bright], suffix), [RAMP // 4, RAMP])


def test_deep_colour_frames_keep_their_channels(tmp_path):
    colour = np.dstack([RAMP, RAMP // 2, RAMP // 8])
    assert_array_equal(frames_of(tmp_path, [(colour * 16).astype(np.uint16)] * 2, ".png")[0], colour)


@pytest.mark.parametrize("white", [1, 255, 4095])
def test_float_frames_are_read(tmp_path, white):
    frames = frames_of(tmp_path, [(RAMP / 255 * white).astype(np.float32)] * 2, ".tif")
    assert np.abs(frames[0] - RAMP).max() <= (white > 1)


@pytest.mark.parametrize("values", [RAMP / 128 - 1, RAMP / 200, RAMP * np.nan, RAMP * 1e6])
def test_float_frames_without_a_clear_scale_are_refused_by_name(tmp_path, values):
    with pytest.raises(InputError, match=r"0\.tif holds float32 pixels"):
        frames_of(tmp_path, [values.astype(np.float32)] * 2, ".tif")


def test_flow_images_of_sixteen_bits_share_their_scale(tmp_path):
    cv2.imwrite(str(tmp_path / "small.png"), np.full((4, 4, 3), 512, np.uint16))
    assert media.read_flow_image(tmp_path / "small.png").p[0, 0] == 2


@pytest.mark.parametrize("name", ["f.npy", "f.npz", "f.mat", "v73.mat"])
@pytest.mark.parametrize("planes", [2, 3])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_a_flow_is_read_in_every_layout(tmp_path, name, planes, axes):
    flow = media.read_any(
        save(tmp_path / name, flow=PLANES[0, ..., :planes].transpose(axes), fps=[[30.0]] * np.ones(1)), "flow"
    )
    assert_array_equal(flow.field, PLANES[0, ..., :2])
    assert_array_equal(flow.strain, PLANES[0, ..., 2] if planes == 3 else None)


@pytest.mark.parametrize("array", [np.zeros((8, 8)), np.zeros((8, 8, 4)), np.zeros((3, 8, 3)), np.zeros((2, 8, 8, 2))])
def test_an_array_that_is_not_one_clear_flow_is_refused(tmp_path, array):
    with pytest.raises(InputError, match=r"f\.npy (is not a flow field|holds 2 flows)"):
        media.read_flow(save(tmp_path / "f.npy", flow=array))


@pytest.mark.parametrize("name", ["f.npy", "f.npz", "v73.mat"])
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2), (1, 2, 3, 0)])
@pytest.mark.parametrize("clips", [3, 5])
def test_a_stack_gives_each_clip_its_own_flow(tmp_path, name, axes, clips):
    save(tmp_path / name, flow=PLANES[:clips].transpose(axes))
    (tmp_path / "all.csv").write_text("subject,label,path\n" + "".join(f"s{i},x,{name}\n" for i in range(clips)))
    (tmp_path / "some.csv").write_text(f"subject,label,path,row\ns,x,{name},2\nt,y,{name},0")
    for dataset, rows in [
        (create("dataset", "manifest", path=tmp_path / "all.csv"), range(clips)),
        (create("dataset", "manifest", path=tmp_path / "some.csv"), (2, 0)),
        (
            create("dataset", "feature-table", path=tmp_path / name, table=tmp_path / "all.csv", form="flow"),
            range(clips),
        ),
    ]:
        flows = [sample.load() for sample in dataset.samples()]
        assert_array_equal([np.dstack([flow.field, flow.strain]) for flow in flows], PLANES[list(rows)])


def test_a_stack_and_its_rows_must_agree(tmp_path, run):
    save(tmp_path / "f.npy", flow=PLANES)
    (tmp_path / "m.csv").write_text("subject,label,path\ns,x,f.npy\nt,y,f.npy")
    with pytest.raises(InputError, match=r"line 2: 2 rows name .*f\.npy, which holds 5 flows"):
        run(experiment({"use": "manifest", "path": str(tmp_path / "m.csv")}, p={"classifier": "svm"}))
    (tmp_path / "m.csv").write_text("subject,label,path,clip,row\ns,x,f.npy,a,1\ns,y,f.npy,b,1\nt,y,f.npy,c,5")
    good, twice, beyond = (s.problem for s in create("dataset", "manifest", path=tmp_path / "m.csv").samples())
    assert (good, "identical content" in twice, "has the rows 0 to 4" in beyond) == ("", True, True)


@pytest.mark.parametrize("name", ["f.mat", "v73.mat"])
@pytest.mark.parametrize("x", ["plain", "thin", "cells", "data.inner"])
def test_matlabs_forms_of_features_read_alike_in_both_versions(tmp_path, name, x):
    X, names = np.array([[0.5, 0], [0, 4], [5, 6]]), ["高兴", "sad", "高兴"]

    def cell(values):
        return list(values) if name == "v73.mat" else np.fromiter(values, object)

    forms = {"plain": X, "thin": sparse.csc_array(X), "cells": cell(X[:, None]), "data": {"inner": X}}
    save(tmp_path / name, **forms, Labels=cell(names), Subject=np.array([[1.0], [1], [2]]))
    samples = create("dataset", "feature-table", path=tmp_path / name, x=x).samples()
    assert [(s.subject, s.label) for s in samples] == list(zip("112", names, strict=True))
    assert_array_equal([sample.load() for sample in samples], X)


def test_a_matlab_string_array_is_not_taken_for_its_six_numbers(tmp_path):
    save(tmp_path / "v73.mat", X=np.eye(6), y=np.array([[3707764736, 2, 1, 1, 1, 1]], np.uint32))
    with h5py.File(tmp_path / "v73.mat", "r+") as file:
        file["y"].attrs["MATLAB_object_decode"] = 3
    with pytest.raises(InputError, match=r'"y" in .* is a MATLAB object'):
        create("dataset", "feature-table", path=tmp_path / "v73.mat").samples()
