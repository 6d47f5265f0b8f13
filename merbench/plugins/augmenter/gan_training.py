"""The two players' losses, and the steps by which they learn. Use these inside `Hardware.session`."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from merbench import Array
from merbench.nn.hardware import Hardware
from merbench.nn.training import finite_loss
from merbench.plugins.augmenter import gan_layers

REPORT_EVERY = 50


class Sizes(NamedTuple):
    """Those of a batch, of the narrowest layer, and of the generator's steps."""

    batch: int
    width: int
    learning_rate: float


class Game:
    """One discriminator step for each generator step. Batches draw every class equally often."""

    # Those of the generator and of the discriminator, as multiples of the learning rate.
    rates: tuple[float, float]
    betas: tuple[float, float]

    def __init__(
        self, players: tuple[nn.Module, nn.Module], planes: Array, codes: Array, hardware: Hardware, sizes: Sizes
    ) -> None:
        self.generator, self.discriminator = map(hardware.place, players)
        self._hardware, self._batch_size = hardware, sizes.batch
        self._real, self._y = hardware.tensor(planes), torch.tensor(codes, dtype=torch.int64, device=hardware.device)
        self._steps = 0
        self._averages = [parameter.detach().clone() for parameter in self.generator.parameters()]
        self._chances = 1 / self._y.bincount()[self._y]
        self._optimisers = [
            torch.optim.Adam(player.parameters(), rate * sizes.learning_rate, self.betas, fused=True)
            for player, rate in zip(players, self.rates, strict=True)
        ]

    def discriminator_loss(self, real: Tensor, fake: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError

    def generator_loss(self, fake: Tensor, y: Tensor) -> Tensor:
        raise NotImplementedError

    def play(self, steps: int) -> Iterator[tuple[int, dict[str, float]]]:
        """Yields the two losses now and then."""
        for step in range(1, steps + 1):
            losses = self.step()
            if step % REPORT_EVERY == 0 or step == steps:
                yield step, {name: finite_loss(loss.item(), f"step {step}") for name, loss in losses.items()}

    def step(self) -> dict[str, Tensor]:
        rows = self._chances.multinomial(self._batch_size, replacement=True)
        y = self._y[rows]
        with self._hardware.autocast():
            fake = self._generate(y).float()
            judged = self.discriminator_loss(self._real[rows], fake.detach(), y)
        _descend(self._optimisers[1], judged)
        self.discriminator.requires_grad_(False)
        with self._hardware.autocast():
            fooled = self.generator_loss(fake, y)
        _descend(self._optimisers[0], fooled)
        self.discriminator.requires_grad_(True)
        self._steps += 1
        for average, parameter in zip(self._averages, self.generator.parameters(), strict=True):
            average.lerp_(parameter.detach(), 10 / (self._steps + 9))
        return {"discriminator": judged.detach(), "generator": fooled.detach()}

    def sample(self, codes: Array) -> Array:
        """From the generator's weights averaged over its later steps, around which the game circles. That ends it."""
        with torch.no_grad():
            for average, parameter in zip(self._averages, self.generator.parameters(), strict=True):
                parameter.copy_(average)
            # The batch statistics must be those of the averaged weights.
            for _ in range(min(self._steps, 50)):
                self._generate(self._y[self._chances.multinomial(self._batch_size, replacement=True)])
            self.generator.eval()
            y = torch.tensor(codes, device=self._hardware.device)
            return torch.cat([self._generate(batch).cpu() for batch in y.split(self._batch_size)]).numpy()

    def _generate(self, y: Tensor) -> Tensor:
        return self.generator(torch.randn(len(y), self.generator.noise, device=y.device), y)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


class AuxiliaryGame(Game):
    """The cross-entropies of AC-GAN, in their non-saturating form. Without the class terms it is the plain GAN."""

    rates, betas = (1, 1), (0.5, 0.999)

    def __init__(
        self,
        planes: Array,
        codes: Array,
        hardware: Hardware,
        sizes: Sizes,
        *,
        spread: bool,
        conditional: bool,
        classify_fakes: bool = False,
    ) -> None:
        self._spread, self._classify_fakes = spread, classify_fakes
        classes, channels = int(codes.max()) + 1 if conditional else 0, planes.shape[1]
        generator = gan_layers.ACGenerator(channels, classes, sizes.width)
        discriminator = gan_layers.ACDiscriminator(channels + spread, classes, sizes.width)
        super().__init__((generator, discriminator), planes, codes, hardware, sizes)

    def discriminator_loss(self, real: Tensor, fake: Tensor, y: Tensor) -> Tensor:
        of_real, of_fake = self.discriminator(torch.cat([self._shown(real, y), self._shown(fake, y)])).chunk(2)
        return _surprise(of_real, y, real=True) + _surprise(
            of_fake if self._classify_fakes else of_fake[:, :1], y, real=False
        )

    def generator_loss(self, fake: Tensor, y: Tensor) -> Tensor:
        return _surprise(self.discriminator(self._shown(fake, y)), y, real=True)

    def _shown(self, fields: Tensor, y: Tensor) -> Tensor:
        """The spread is that of the whole batch. That of each class would give the class away."""
        return gan_layers.with_class_spread(fields, torch.zeros_like(y)) if self._spread else fields


def _surprise(logits: Tensor, y: Tensor, *, real: bool) -> Tensor:
    logits = logits.float()
    source = functional.softplus(-logits[:, 0] if real else logits[:, 0]).mean()
    return source + functional.cross_entropy(logits[:, 1:], y) if logits.shape[1] > 1 else source


class HingeGame(Game):
    """SAGAN's hinge losses, with a quicker discriminator than generator."""

    rates, betas = (1, 4), (0.0, 0.9)

    def __init__(self, planes: Array, codes: Array, hardware: Hardware, sizes: Sizes) -> None:
        channels, classes = planes.shape[1], int(codes.max()) + 1
        generator = gan_layers.SAGenerator(channels, classes, sizes.width)
        discriminator = gan_layers.SADiscriminator(channels + 1, classes, sizes.width)
        super().__init__((generator, discriminator), planes, codes, hardware, sizes)

    def discriminator_loss(self, real: Tensor, fake: Tensor, y: Tensor) -> Tensor:
        both = torch.cat([gan_layers.with_class_spread(batch, y) for batch in (real, fake)])
        of_real, of_fake = self.discriminator(both, y.repeat(2)).float().chunk(2)
        return (1 - of_real).relu().mean() + (1 + of_fake).relu().mean()

    def generator_loss(self, fake: Tensor, y: Tensor) -> Tensor:
        return -self.discriminator(gan_layers.with_class_spread(fake, y), y).float().mean()
