"""Connects to MLflow: the embedded SQLite database, or the server at ``MLFLOW_TRACKING_URI``."""

import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from merbench.core.results.relocation import ARTIFACTS, relocate

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # The outbox retries at the next run, so a server that is down need not hold this one up for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}


def tracking_uri(out: Path) -> str:
    """Say where the runs of that ``--out`` folder go. It may hold a password."""
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite_uri(out / "mlflow.db")


def is_embedded(out: Path) -> bool:
    """Whether the runs go to the database in that ``--out`` folder, however its path is spelt."""
    uri = tracking_uri(out)
    file = Path(unquote(uri.removeprefix("sqlite:///")))
    return uri.startswith("sqlite:///") and file.resolve() == (out / "mlflow.db").resolve()


def without_password(text: str, uri: str) -> str:
    """Take the tracking URI's secrets out of any text, such as that URI itself or an error that quotes it."""
    scheme, _, rest = uri.partition("://")
    # Not by a URL parser, since a password with / or # in it is the likeliest cause of the error.
    login = "" if scheme == "sqlite" else rest.rpartition("@")[0]
    secrets = [login.partition(":")[2], *re.findall(r"(?i)(?:password|passwd|pwd|token|secret)(?:=|%3D)([^&;]+)", rest)]
    text = text.replace(f"{login}@", "") if login else text
    forms = {form for secret in secrets if secret for form in (secret, unquote(secret), quote(secret, safe=""))}
    parts = {part for form in forms for part in re.split(r"[/?#@]", form) if len(part) > 2}
    for form in sorted(forms | parts, key=len, reverse=True):
        text = re.sub(rf"(?<![^\W_]){re.escape(form)}(?![^\W_])", "***", text)
    return text


def connect(out: Path) -> Any:
    """Give an ``MlflowClient`` for that ``--out`` folder."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    for name in ("mlflow", "alembic"):
        logging.getLogger(name).setLevel(logging.ERROR)
    if is_embedded(out):
        if not (out / "mlflow.db").exists():
            _create_database(out)
        relocate(out)
    return MlflowClient(tracking_uri(out))


def all_pages(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """Yield all that one of the client's `search` methods finds for those `arguments`."""
    token = None
    while True:
        page = search(*arguments, max_results=1000, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _sqlite_uri(path: Path) -> str:
    return "sqlite:///" + path.as_posix().replace("%", quote("%")).replace("?", quote("?"))


def _create_database(out: Path) -> None:
    """Under a temporary name: a database whose creation is interrupted never opens again."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=out) as folder:
        fresh = Path(folder, "mlflow.db")
        SqlAlchemyStore(_sqlite_uri(fresh), (out / ARTIFACTS).as_uri()).engine.dispose()
        fresh.rename(out / "mlflow.db")
