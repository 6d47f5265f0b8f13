"""The pictures of a trained network."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from torch import nn

from merbench import Array, Context, pictures
from merbench.nn.hardware import Hardware, outputs
from merbench.nn.probes import feature_maps
from merbench.nn.rows import Rows
from merbench.nn.weights import set_weights, weights_of


@dataclass
class Illustrator:
    """Keeps the training rows `X` with their labels `y`, and the network's weights at some epochs."""

    network: nn.Module
    hardware: Hardware
    batch_size: int
    X: Rows
    y: Array
    snapshots: dict[int, Mapping[str, Array]]

    def draw(self, test: Rows, epoch: int, context: Context) -> None:
        """Log a PCA of the output at each snapshot, and the feature maps.

        Parameters
        ----------
        test : array or dict of arrays
        epoch : int
            That of the present weights.
        context : Context
        """
        views, earlier = {}, {own: weights for own, weights in self.snapshots.items() if own < epoch}
        with self.hardware.session():
            # The present weights come last, so the network is left as it was.
            for own, weights in (earlier | {epoch: weights_of(self.network)}).items():
                set_weights(self.network, weights)
                trained, tested = (outputs(self.network, X, self.hardware, self.batch_size) for X in (self.X, test))
                views[f"Epoch {own}"] = (trained, tested)
            maps = feature_maps(self.network, self.X, self.hardware)
        names = _names(self.y, context)
        context.log_figure("pca", pictures.pca_views(views, names, "PCA of the network's output"))
        if maps:
            shown = {name: list(planes[:16]) for name, planes in list(maps.items())[:16]}
            title = f"Feature maps of one {names[0]} training clip at epoch {epoch}"
            context.log_figure("feature-maps", pictures.image_grid(shown, title, signed=False))


def _names(y: Array, context: Context) -> list[str]:
    """Several labels make too many sets for a colour each, so the commonest label stands for them."""
    if y.ndim == 1:
        return [pictures.class_name(context, label) for label in y]
    name = pictures.class_name(context, column := y.sum(axis=0).argmax())
    return [name if present else f"no {name}" for present in y[:, column]]
