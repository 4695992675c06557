"""MLflow's UI for a workspace, on loopback and behind a secret."""

import os
import secrets
import socket
from dataclasses import dataclass
from urllib.parse import urlencode

import uvicorn
from mlflow import MlflowClient
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from cholec.errors import InputError
from search.tracking.client import client_for, needs_mlflow
from search.workspace.folder import Workspace

_HOST = "127.0.0.1"
_REFUSAL = "Open the whole address that `cholec ui` printed, with its token.\n"
_SHUTDOWN_SECONDS = 2


class TokenGuard:
    """Passes a request to `app` only if it holds the token, as `?token=`, as a bearer token or in the cookie.

    Args:
        app: The application that is guarded.
        token: The secret.
        port: The server's port. It names the cookie, since browsers share cookies between the ports of a host.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app = app
        self._token = token
        self._cookie = f"cholec-ui-{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        if self._is_token(request.query_params.get("token", "")):
            await self._app(scope, receive, self._setting_cookie(send))
        elif self._has_bearer_token(request) or self._has_cookie(request):
            await self._app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)
        else:
            await PlainTextResponse(_REFUSAL, status_code=403)(scope, receive, send)

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self._token.encode())

    def _has_bearer_token(self, request: HTTPConnection) -> bool:
        return self._is_token(request.headers.get("authorization", "").removeprefix("Bearer "))

    def _has_cookie(self, request: HTTPConnection) -> bool:
        """To a browser, another user's page on another port is the same site, so it sends the cookie for that too."""
        own_origin = f"http://{request.headers.get('host')}"
        from_own_page = request.headers.get("origin", own_origin) == own_origin
        return from_own_page and self._is_token(request.cookies.get(self._cookie, ""))

    def _setting_cookie(self, send: Send) -> Send:
        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.append("set-cookie", f"{self._cookie}={self._token}; Path=/; HttpOnly; SameSite=Strict")
                headers["referrer-policy"] = "same-origin"  # links to other sites must not pass the address on
            await send(message)

        return send_with_cookie


@dataclass(frozen=True)
class Server:
    """MLflow's UI, which holds its port and is ready to run."""

    url: str  # with the token
    app: ASGIApp
    listener: socket.socket

    def run(self) -> None:
        """Serve until the process is interrupted."""
        config = uvicorn.Config(
            self.app,
            lifespan="off",  # MLflow's start-up serves only its assistant and its jobs
            access_log=False,  # it would show the token
            log_level="warning",
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        uvicorn.Server(config).run([self.listener])


@needs_mlflow()
def open_server(workspace: Workspace, port: int) -> Server:
    """Prepare the UI of `workspace` on `port`, or on any free one for 0.

    It runs in this process, which takes a fraction of the memory of `mlflow server` and keeps both the token and any
    password of the store off command lines.
    """
    client = client_for(workspace, reading=True)
    try:
        listener = socket.create_server((_HOST, port))
    except (OSError, OverflowError):
        raise InputError(f"Port {port} cannot be used. Choose another with --port.") from None
    port = listener.getsockname()[1]
    token = secrets.token_urlsafe(32)
    page = _first_page(client)
    app = TokenGuard(_mlflow_app(str(client.tracking_uri), workspace.artifacts_uri), token, port)
    return Server(f"http://{_HOST}:{port}/?token={token}#{page}", app, listener)


def _mlflow_app(store: str, artifacts_uri: str) -> ASGIApp:
    os.environ.update(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false", MLFLOW_ENABLE_AI_GATEWAY="false")
    from mlflow.server.fastapi_app import create_fastapi_app  # it reads the environment as it is imported
    from mlflow.server.handlers import initialize_backend_stores

    initialize_backend_stores(store, store, artifacts_uri)
    return create_fastapi_app()


def _first_page(client: MlflowClient) -> str:
    """Return the UI's route to the newest run's experiment, best first. Its own first page is empty for our runs."""
    query = {"workflowType": "machine_learning"}
    experiments = [experiment.experiment_id for experiment in client.search_experiments()]
    newest = client.search_runs(experiments, max_results=1, order_by=["attributes.start_time DESC"])
    if not newest:
        return f"/experiments?{urlencode(query)}"
    query |= {"orderByKey": "metrics.`val/cascade_accuracy`", "orderByAsc": "false"}
    return f"/experiments/{newest[0].info.experiment_id}/runs?{urlencode(query)}"
