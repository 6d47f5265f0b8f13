"""The PyTorch side of `merbench.NetworkClassifier`: devices and the training loop."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from merbench import Array, InputError
from merbench.nn.rows import Rows, count, each, take

# (the network, a batch as a tensor or a dict of them, its labels) → the loss of each row
Loss = Callable[[nn.Module, Any, Tensor], Tensor]

_HALVE_FROM = 100_000


@dataclass(frozen=True)
class Hardware:
    device: str = "cpu"
    precision: str = "float32"
    channels_last: bool = False

    @contextmanager
    def session(self, seed: int = 0) -> Iterator[None]:
        """Makes what happens inside repeatable, and leaves the caller's threads and generators as they were."""
        device = self._checked()
        threads = torch.get_num_threads()
        # The runner has a process on each core, and the last bits of a sum depend on the number of threads.
        torch.set_num_threads(1)
        on_gpu = [device.index or 0] if device.type == "cuda" else []
        # Unless told otherwise, cuDNN would round float32 to the ten bits of TF32.
        convolutions = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        try:
            with torch.random.fork_rng(on_gpu), convolutions:
                torch.manual_seed(seed)
                yield
        except (RuntimeError, TypeError) as error:
            if "MPS" in str(error) and "out of memory" not in str(error):
                raise InputError(f"Apple's GPU can't run this network. Use --device cpu. ({error})") from None
            if "out of memory" not in str(error) and "allocate memory" not in str(error):
                raise
            raise InputError(
                f"the {self.device} device ran out of memory. Lower batch_size, the input's size or --jobs"
                + (", or use --device cpu." if device.type != "cpu" else ".")
            ) from None
        finally:
            torch.set_num_threads(threads)

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast("cpu", torch.bfloat16, enabled=self.precision == "bfloat16")

    def tensor(self, X: Array) -> Tensor:
        """A float32 copy on the device.

        Parameters
        ----------
        X : array of any numeric type
        """
        tensor = torch.tensor(np.ascontiguousarray(X, dtype=np.float32), device=self.device)
        return tensor.contiguous(memory_format=torch.channels_last) if self.channels_last and X.ndim == 4 else tensor

    def place(self, network: nn.Module) -> nn.Module:
        """Move a network to the device. Call it again once its lazy layers have their weights.

        Parameters
        ----------
        network : nn.Module
        """
        network = network.to(self.device)
        if self.channels_last:
            # Module.to() would fail on a 3-D convolution, which one of several inputs may have.
            for tensor in (*network.parameters(), *network.buffers()):
                if not nn.parameter.is_lazy(tensor) and tensor.ndim == 4:
                    tensor.data = tensor.data.to(memory_format=torch.channels_last)
        return network

    def _checked(self) -> torch.device:
        device = torch.device(self.device)
        found = {"cpu": lambda: 1, "cuda": torch.cuda.device_count, "mps": torch.mps.device_count}[device.type]()
        if (device.index or 0) >= found:
            raise InputError(
                f"there is no {self.device} device here: PyTorch {torch.__version__} finds {found or 'none'}. "
                "Use --device cpu, or check the driver and PyTorch's build."
            )
        return device


def cross_entropy(network: nn.Module, X: Any, y: Tensor) -> Tensor:
    return nn.functional.cross_entropy(network(X).float(), y, reduction="none")


class Trainer:
    """Adam on shuffled batches, with all the data resident on the device. Use it inside `Hardware.session`."""

    def __init__(
        self,
        network: nn.Module,
        X: Rows,
        y: Array,
        weights: Array,
        hardware: Hardware,
        *,
        batch_size: int,
        learning_rate: float,
        weight_decay: float = 0.0,
        loss: Loss = cross_entropy,
    ) -> None:
        self.epochs_done = 0
        self._network, self._hardware, self._loss = network, hardware, loss
        self._X, self._weights = each(hardware.tensor, X), hardware.tensor(weights / weights.mean())
        self._has_weights = bool(np.ptp(weights))
        self._y = torch.tensor(y, dtype=torch.int64, device=hardware.device)
        # Batch normalisation can't take one row, so a last batch of one joins the batch before it.
        self._starts = list(range(batch_size, len(y) - (batch_size > 1), batch_size))
        learnt = [parameter for parameter in network.parameters() if parameter.requires_grad]
        dense = {layer.weight for layer in network.modules() if type(layer) is nn.Linear}
        halved = [p for p in learnt if p in dense and p.numel() >= _HALVE_FROM and hardware.precision == "bfloat16"]
        self._halved = {parameter: _Halved(parameter) for parameter in halved}
        stepped = [self._halved[p].master if p in self._halved else p for p in learnt]
        self._optimiser = torch.optim.Adam(stepped, learning_rate, weight_decay=weight_decay, fused=True)

    def epoch(self) -> float:
        """One pass over the data. Returns its mean loss."""
        self._network.train()
        total = torch.zeros((), device=self._hardware.device)
        for rows in torch.randperm(len(self._y)).to(self._hardware.device).tensor_split(self._starts):
            self._network.zero_grad()
            with ExitStack() as stack:
                for weight in self._halved.values():
                    stack.enter_context(weight.in_use())
                with self._hardware.autocast():
                    loss = self._weighted(self._loss(self._network, take(self._X, rows), self._y[rows]), rows)
                loss.backward()
            self._optimiser.step()
            total += loss.detach() * len(rows)
        self.epochs_done += 1
        return finite_loss(total.item() / len(self._y), f"epoch {self.epochs_done}")

    def _weighted(self, losses: Tensor, rows: Tensor) -> Tensor:
        if losses.shape[:1] == rows.shape:
            return ((losses.flatten(1).mean(dim=1) if losses.ndim > 1 else losses) * self._weights[rows]).mean()
        if self._has_weights or losses.numel() != 1:
            raise InputError(
                f"loss() must return one value for each of the {len(rows)} rows, not the shape {tuple(losses.shape)}. "
                "Otherwise class_weight and an adapter's weights can't count. Pass reduction=\"none\" to the loss."
            )
        return losses.mean()


class _Halved:
    """A weight's bfloat16 copy and its float32 gradient, in buffers that last.

    Autocast would allocate both at every step, which for a large layer takes longer than the products do.
    """

    def __init__(self, parameter: Tensor) -> None:
        self.master = parameter.detach()
        self._parameter = parameter
        self._half = torch.empty_like(self.master, dtype=torch.bfloat16)
        self._gradient = torch.empty_like(self.master)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._parameter.data = self._half.copy_(self.master)
        try:
            yield
        finally:
            half, self._parameter.grad = self._parameter.grad, None
            self.master.grad = None if half is None else self._gradient.copy_(half)
            self._parameter.data = self.master


def finite_loss(loss: float, when: str) -> float:
    if not np.isfinite(loss):
        raise InputError(f"the loss turned NaN or infinite in {when}. Lower the learning rate, or normalise the input.")
    return loss


def outputs(network: nn.Module, X: Rows, hardware: Hardware, batch_size: int = 64) -> Array:
    """In evaluation mode and in float32, so that the answer for a row doesn't depend on the others."""
    network.eval()
    with torch.no_grad():
        batches = (take(X, slice(i, i + batch_size)) for i in range(0, count(X), batch_size))
        result = torch.cat([network(each(hardware.tensor, batch)).cpu() for batch in batches]).numpy()
    if not np.isfinite(result).all():
        raise InputError("the network's output turned NaN. Lower the learning rate, or normalise the input.")
    return result
