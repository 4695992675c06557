import pytest

from search.errors import without_secrets


@pytest.mark.parametrize(
    "address",
    [
        "http://me:hunter2@host:5000",
        "postgresql+psycopg2://me:hunter2@host/db",
        "postgresql://host/db?user=me&password=hunter2",
        "https://me:p@ss/ hunter2@host",
    ],
)
def test_no_password_is_left_in_a_message(monkeypatch, address):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    message = without_secrets(f"The request to {address} failed.")
    assert "hunter2" not in message
    assert "//host" in message
