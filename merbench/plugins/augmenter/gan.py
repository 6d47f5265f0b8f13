"""Augmenters that train a GAN on one fold's training fields (Liong et al., section 4.2)."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from merbench import Array, Context, InputError, pictures
from merbench.motion import resize

if TYPE_CHECKING:
    from merbench.nn.hardware import Hardware
    from merbench.plugins.augmenter.gan_training import Game

SHOWN = 6


@dataclass(frozen=True, kw_only=True)
class _Adversarial:
    """What the GANs share.

    Parameters
    ----------
    steps : int
        How many batches the generator and the discriminator each learn from.
    batch_size : int
        The number of real fields in a batch. It has as many fakes.
    learning_rate : float
        That of the generator. The discriminator has the same or, in "sagan", four times as much.
    width : int
        The number of maps in the narrowest layer. The other layers have two, four or eight times as many.
    joint : bool
        If true, one GAN makes p and q together. If false, they get one each, as in Liong et al., and are then
        unrelated fields.
    balance : bool
        Make fakes until every class is as large as the largest.
    extra : int
        So many more fakes are made for each class.
    precision : "auto" or "float32"
        "auto" trains in bfloat16 on a CPU that has it.
    """

    check_parameters: ClassVar[dict[str, int]] = {"steps": 2, "batch_size": 4}
    size: ClassVar[int] = 28
    conditional: ClassVar[bool] = True

    steps: PositiveInt = 1500
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 8e-4
    width: Annotated[int, Field(ge=8, multiple_of=8)] = 16
    joint: bool = True
    balance: bool = True
    extra: NonNegativeInt = 0
    precision: Literal["auto", "float32"] = "auto"

    def augment(
        self, X: Array, y: Array, rng: np.random.Generator, context: Context | None = None
    ) -> tuple[Array, Array]:
        context = context or Context()
        classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
        wanted = np.repeat(np.arange(len(classes)), self._wanted(counts))
        if not len(wanted):
            context.note("the classes are balanced already, so it added nothing. Set `extra` to add fakes anyway")
            return X[:0], y[:0]
        if lonely := [classes[code] for code in set(wanted.tolist()) if counts[code] == 1]:
            raise InputError(
                f'the class "{pictures.class_name(context, lonely[0])}" has one training sample, which a GAN could '
                'only copy. Use "oversample", or leave that class out with `labels`.'
            )
        real = np.stack([resize(field, self.size, self.size) for field in X.astype(np.float32)])
        # One constant for all: scaling each field by itself would destroy the directions.
        scale = float(np.percentile(np.abs(real), 99.5)) or 1.0
        planes = np.clip(real / scale, -1, 1).transpose(0, 3, 1, 2)
        fakes = self._fakes(planes, codes, wanted, rng, context).transpose(0, 2, 3, 1) * np.float32(scale)
        if X.shape[1:3] != (self.size, self.size):
            context.note(
                f"its fakes are made at {self.size}×{self.size} and resized, so they are smoother than the real "
                f'fields. Put {{ use = "resize-flow", height = {self.size}, width = {self.size} }} under postflow'
            )
        if context.illustrated:
            _illustrate(real, codes, fakes, wanted, [pictures.class_name(context, c) for c in classes], context)
        return np.stack([resize(np.ascontiguousarray(fake), *X.shape[1:3]) for fake in fakes]), classes[wanted]

    def estimate_seconds(self, X: Array, y: Array, context: Context) -> float:
        hardware, planes = self._hardware(context), np.zeros((self.batch_size, 1 + self.joint, self.size, self.size))
        with hardware.session():
            game = self._game(planes, np.zeros(len(planes), int), hardware)
            game.step()
            began = time.perf_counter()
            game.step()
        models = 1 if self.conditional else np.count_nonzero(self._wanted(np.unique(y, return_counts=True)[1]))
        return (time.perf_counter() - began) * self.steps * models * (1 if self.joint else 2)

    def _wanted(self, counts: Array) -> Array:
        return (counts.max() - counts) * self.balance + self.extra

    def _fakes(self, planes: Array, codes: Array, wanted: Array, rng: np.random.Generator, context: Context) -> Array:
        hardware = self._hardware(context)
        if hardware.precision != "float32":
            context.note(f"trained in {hardware.precision}")
        fakes = np.zeros((len(wanted), *planes.shape[1:]), np.float32)
        # Separate models give the p and the q of one fake the same noise.
        noise_seed = int(rng.integers(2**31))
        for code in [None] if self.conditional else np.unique(wanted).tolist():
            learnt, made = (np.full(len(c), True) if code is None else c == code for c in (codes, wanted))
            for name, part in {"pq": slice(2)}.items() if self.joint else {"p": slice(1), "q": slice(1, 2)}.items():
                curve = name if code is None else f"{name}.class{code}"
                with hardware.session(int(rng.integers(2**31))):
                    game = self._game(planes[learnt, part], codes[learnt], hardware)
                    for step, losses in game.play(self.steps):
                        for player, loss in losses.items():
                            context.log_metric(f"{curve}.{player}", loss, step)
                with hardware.session(noise_seed):
                    fakes[made, part] = game.sample(wanted[made])
        return fakes

    def _hardware(self, context: Context) -> Hardware:
        from merbench.nn.hardware import Hardware

        return Hardware(
            context.device, context.precision if self.precision == "auto" else "float32", channels_last=True
        )

    def _game(self, planes: Array, codes: Array, hardware: Hardware) -> Game:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class GAN(_Adversarial):
    """One unconditional GAN for each class, at 28×28.

    Parameters
    ----------
    spread : bool
        Show the discriminator how much the fields of a batch differ at each pixel. Without that, the generator makes
        nearly the same field again and again.
    """

    conditional: ClassVar[bool] = False
    earlier_defaults: ClassVar[dict[str, Any]] = {"learning_rate": 2e-4, "width": 32, "spread": False}

    spread: bool = True

    def _game(self, planes: Array, codes: Array, hardware: Hardware) -> Game:
        from merbench.plugins.augmenter.gan_training import AuxiliaryGame, Sizes

        sizes = Sizes(self.batch_size, self.width, self.learning_rate)
        return AuxiliaryGame(planes, codes, hardware, sizes, spread=self.spread, conditional=False)


@dataclass(frozen=True, kw_only=True)
class ACGAN(GAN):
    """A class-conditional GAN at 28×28, whose discriminator also names the class.

    Parameters
    ----------
    classify_fakes : bool
        Let the discriminator learn the classes of the fakes too, as in the paper. On so few real fields, the two
        networks then agree on marks of their own for each class, which no real field has.
    """

    conditional: ClassVar[bool] = True

    classify_fakes: bool = False

    def _game(self, planes: Array, codes: Array, hardware: Hardware) -> Game:
        from merbench.plugins.augmenter.gan_training import AuxiliaryGame, Sizes

        sizes = Sizes(self.batch_size, self.width, self.learning_rate)
        return AuxiliaryGame(
            planes, codes, hardware, sizes, spread=self.spread, conditional=True, classify_fakes=self.classify_fakes
        )


@dataclass(frozen=True, kw_only=True)
class SAGAN(_Adversarial):
    """A class-conditional GAN at 32×32, with self-attention and spectral norms."""

    size: ClassVar[int] = 32
    earlier_defaults: ClassVar[dict[str, Any]] = {"learning_rate": 1e-4, "width": 32}

    steps: PositiveInt = 1000
    learning_rate: PositiveFloat = 2e-4

    def _game(self, planes: Array, codes: Array, hardware: Hardware) -> Game:
        from merbench.plugins.augmenter.gan_training import HingeGame, Sizes

        return HingeGame(planes, codes, hardware, Sizes(self.batch_size, self.width, self.learning_rate))


def _illustrate(real: Array, codes: Array, fakes: Array, wanted: Array, names: list[str], context: Context) -> None:
    rows = {}
    for code in np.unique(wanted)[:8]:
        for kind, fields in (("real", real[codes == code]), ("fake", fakes[wanted == code])):
            spread = fields[np.unique(np.linspace(0, len(fields) - 1, SHOWN).astype(int))]
            rows[f"{names[code]}, {kind}"] = [field[..., plane] for field in spread for plane in (0, 1)]
    figure = pictures.image_grid(rows, "Real and fake flow fields", headings=["p", "q"] * SHOWN)
    context.log_figure("fakes", figure)
