"""Gets a model's files from the Hugging Face hub, or from its cache on this machine."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path

from merbench.core.data.errors import InputError, describe

WEIGHTS, CONFIG, IMAGE_CONFIG = "model.safetensors", "config.json", "preprocessor_config.json"


def is_hub_name(text: str) -> bool:
    """Whether a text has the form ``OWNER/MODEL`` or ``OWNER/MODEL@REVISION``.

    Parameters
    ----------
    text : str
    """
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(@\w[\w./-]*)?", text, re.ASCII)) and ".." not in text


def files_from_hub(name: str, folder: Path) -> tuple[tuple[Path, ...], str]:
    """Download what the hub's cache lacks. The hub is not asked about a model that is there already.

    Parameters
    ----------
    name : str
        ``OWNER/MODEL`` or ``OWNER/MODEL@REVISION``.
    folder : Path
        The missing folder that the name could also have meant, for messages.

    Returns
    -------
    files : tuple of Path
        The weights, and then the JSON files.
    commit : str
    """
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # It is read on import.
    repository, _, revision = name.partition("@")
    try:
        if (config := _file(repository, CONFIG, revision or "main")) is None:
            raise InputError(f'"{name}" on the Hugging Face hub has no {CONFIG}. Download it, and name its folder.')
        # The other files are asked for by commit, so that all are of one version.
        commit = config.parent.name
        if (weights := _file(repository, WEIGHTS, commit)) is None:
            raise InputError(
                f'"{name}" on the Hugging Face hub has no {WEIGHTS}. Other formats can run code when they are loaded, '
                "so they are not read. Choose another model, or convert this one and name its folder."
            )
        images = _file(repository, IMAGE_CONFIG, commit) if _is_for_transformers(config) else None
    except InputError:
        raise
    except Exception as error:  # The hub's client passes on the errors of its HTTP library and of the disk.
        raise InputError(_explained(error, name, folder)) from None
    return (weights, config, *([images] if images else [])), commit


def _file(repository: str, name: str, revision: str) -> Path | None:
    """It is None if the hub has the model, but not this file."""
    import huggingface_hub as hub
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if (cached := hub.try_to_load_from_cache(repository, name, revision=revision)) is not None:
        return Path(cached) if isinstance(cached, str) else None
    url = hub.hf_hub_url(repository, name, revision=revision)
    # This fails at once without a network, where a download would try again and again. A missing file is left to the
    # download, which notes that in the cache for later runs without a network.
    with suppress(RemoteEntryNotFoundError):
        hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
    try:
        return Path(hub.hf_hub_download(repository, name, revision=revision))
    except RemoteEntryNotFoundError:
        return None


def _is_for_transformers(config: Path) -> bool:
    """That library keeps the scaling of images in a second file."""
    try:
        return "model_type" in json.loads(config.read_bytes())
    except (ValueError, TypeError):  # Whoever reads the file reports that it is damaged.
        return False


def _explained(error: Exception, name: str, folder: Path) -> str:
    from huggingface_hub import errors

    repository, _, revision = name.partition("@")
    status = getattr(getattr(error, "response", None), "status_code", None)
    if isinstance(error, errors.GatedRepoError):
        return f'"{name}" needs its owner\'s permission. Ask for it on the Hugging Face hub, and run: hf auth login'
    if isinstance(error, errors.RevisionNotFoundError):
        return f'"{repository}" on the Hugging Face hub has no revision "{revision}". Check the spelling.'
    if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
        return (
            f'the Hugging Face hub offers no model "{name}", and there is no folder {folder}. Check the spelling. For '
            "a private model, run: hf auth login"
        )
    if isinstance(error, errors.OfflineModeIsEnabled):
        cause, cure = "offline mode is on (HF_HUB_OFFLINE)", "run once without offline mode"
    else:
        cause, cure = f"the download failed ({describe(error).splitlines()[0]})", "run once with a network"
    return (
        f'"{name}" is not complete in the Hugging Face cache, there is no folder {folder}, and {cause}. Check the '
        f"spelling, {cure}, or copy the model to a folder and name that."
    )
