import numpy as np
import pytest
from numpy.testing import assert_array_equal

from merbench import Context, create

Y = np.array([0, 1, 0, 2, 0, 0, 1])


def augmented(name, size):
    """Each field's q is the number of its row, which no plain augmenter changes."""
    X = np.zeros((len(Y), *size, 2), np.float32)
    X[..., 1] = np.arange(len(Y))[:, None, None]
    # The first clip has no frames beside its apex, so it gives no extra fields.
    nearby = np.stack([X + np.array([offset, 0]) * (X[..., 1:] > 0) for offset in (-2, -1, 1, 2)], axis=1)
    augmenter = create("augmenter", name, **{"copies": 2} if name == "shift" else {})
    context, options = Context(uses=augmenter.uses), {"nearby": nearby} if name == "near-apex" else {}
    fields, labels = augmenter.augment(X, Y, np.random.default_rng(3), context=context, **options)
    return fields, labels, context.origins


@pytest.mark.parametrize(("name", "count"), [("mirror", 7), ("shift", 14), ("oversample", 5), ("near-apex", 24)])
def test_each_extra_field_names_its_row_whatever_the_fields_size(name, count):
    fields, labels, origins = augmented(name, (10, 8))
    assert len(fields) == count
    assert_array_equal(origins, fields[:, 0, 0, 1])
    assert_array_equal(labels, Y[origins])
    assert_array_equal(augmented(name, (60, 90))[1:], (labels, origins))
