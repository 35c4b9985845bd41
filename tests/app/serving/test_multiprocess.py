import socket

import pytest

from app.errors import StartupError
from app.serving.multiprocess import create_listener
from app.settings import Settings, load_settings


def test_create_listener_requires_key_for_non_loopback_host():
    with pytest.raises(StartupError, match="HYPERFILL_API_KEY"):
        create_listener("0.0.0.0", 0, Settings(api_key=None))


def test_create_listener_reports_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as existing_listener:
        port = existing_listener.getsockname()[1]
        with pytest.raises(StartupError, match=f"port {port}: Address already in use"):
            create_listener("127.0.0.1", port, Settings())


def test_load_settings_ignores_empty_key_and_names_invalid_variable(monkeypatch):
    monkeypatch.setenv("HYPERFILL_API_KEY", "")
    assert load_settings().api_key is None
    monkeypatch.setenv("HYPERFILL_MAX_UPLOAD_MB", "lots")
    with pytest.raises(StartupError, match=r"^HYPERFILL_MAX_UPLOAD_MB: "):
        load_settings()
