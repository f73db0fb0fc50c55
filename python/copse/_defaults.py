"""Making the latest open client the default of Dask and joblib, where they are installed."""

import importlib.util
import threading
from typing import TYPE_CHECKING, Any

from copse._errors import UsageError

if TYPE_CHECKING:
    from copse._client_api import Client

_lock = threading.Lock()
_clients: list["Client"] = []
_dask_settings: list[Any] = []  # what undoes the settings, while there are any


def current_client() -> "Client":
    try:
        return _clients[-1]
    except IndexError:
        raise UsageError("no copse.Client is open") from None


def add(client: "Client") -> None:
    with _lock:
        _clients.append(client)
        _configure_dask()
    if importlib.util.find_spec("joblib") is not None:
        from copse._joblib import register

        register()


def remove(client: "Client") -> None:
    with _lock:
        if client in _clients:
            _clients.remove(client)
            _configure_dask()


def _configure_dask() -> None:
    while _dask_settings:
        _dask_settings.pop().__exit__(None, None, None)
    if _clients and importlib.util.find_spec("dask") is not None:
        import dask.config

        # The default shuffle goes through one machine's disk. The setting governs bags too.
        settings = {"scheduler": _clients[-1].get, "dataframe.shuffle.method": "tasks"}
        _dask_settings.append(dask.config.set(settings))
