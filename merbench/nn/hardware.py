"""Where a network runs, and in which precision."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from merbench import Array, InputError
from merbench.nn.rows import Rows, count, each, take

__all__ = ["Hardware"]


@dataclass(frozen=True)
class Hardware:
    """Where a network runs, and with which type of number.

    Parameters
    ----------
    device : str
        The PyTorch device, such as "cpu" or "cuda:0".
    precision : str
        "float32", or "bfloat16" for `autocast` on a CPU.
    channels_last : bool
        Whether images are laid out in memory with their planes last, which makes convolutions on a CPU quicker.
    """

    device: str = "cpu"
    precision: str = "float32"
    channels_last: bool = False

    @contextmanager
    def session(self, seed: int = 0) -> Iterator[None]:
        """Make the code in a ``with`` block repeatable. The caller's threads and generators are put back afterwards.

        Parameters
        ----------
        seed : int
            The seed of PyTorch's generator inside the block.
        """
        device = self._checked()
        threads = torch.get_num_threads()
        # The runner has a process on each core, and the last bits of a sum depend on the number of threads.
        torch.set_num_threads(1)
        on_gpu = [device.index or 0] if device.type == "cuda" else []
        # Unless told otherwise, cuDNN would round float32 to the ten bits of TF32.
        convolutions = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        try:
            with torch.random.fork_rng(on_gpu), convolutions, _full_matrix_products():
                # torch.manual_seed would also seed GPUs that aren't in use, whose generators nothing puts back.
                (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)
                yield
        except (RuntimeError, TypeError) as error:
            if "MPS" in str(error) and "out of memory" not in str(error):
                raise InputError(f"Apple's GPU can't run this network. Use --device cpu. ({error})") from None
            if "out of memory" not in str(error) and "allocate memory" not in str(error):
                raise
            fewer = "--jobs" if device.type == "cpu" else "--jobs-per-gpu, or use --device cpu"
            raise InputError(
                f"the {self.device} device ran out of memory. Lower batch_size, the input's size or {fewer}."
            ) from None
        finally:
            torch.set_num_threads(threads)

    def autocast(self) -> AbstractContextManager[object]:
        """Give a context manager in which the CPU computes in bfloat16, if that is the `precision`."""
        return torch.autocast("cpu", torch.bfloat16, enabled=self.precision == "bfloat16")

    def tensor(self, X: Array) -> Tensor:
        """Copy an array to the device, as a float32 tensor.

        Parameters
        ----------
        X : array of any numeric type
            The array.
        """
        tensor = torch.tensor(np.ascontiguousarray(X, dtype=np.float32), device=self.device)
        return tensor.contiguous(memory_format=torch.channels_last) if self.channels_last and X.ndim == 4 else tensor

    def place(self, network: nn.Module) -> nn.Module:
        """Move a network to the device. Call it again once its lazy layers have their weights.

        Parameters
        ----------
        network : nn.Module
            The network. It is changed in place, and returned.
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


@contextmanager
def _full_matrix_products() -> Iterator[None]:
    """A notebook or a library may have let PyTorch multiply float32 matrices in TF32 or in bfloat16."""
    try:
        earlier = torch.get_float32_matmul_precision()
    except RuntimeError:  # It refuses to answer once TF32 was turned on through `fp32_precision`.
        earlier = "high"
    if earlier == "highest":
        yield
        return
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(earlier)


def outputs(network: nn.Module, X: Rows, hardware: Hardware, batch_size: int = 64) -> Array:
    """In evaluation mode and in float32, so that the answer for a row doesn't depend on the others."""
    network.eval()
    with torch.no_grad():
        batches = (take(X, slice(i, i + batch_size)) for i in range(0, count(X), batch_size))
        result = torch.cat([network(each(hardware.tensor, batch)).cpu() for batch in batches]).numpy()
    if not np.isfinite(result).all():
        raise InputError("the network's output turned NaN. Lower the learning rate, or normalise the input.")
    return result
