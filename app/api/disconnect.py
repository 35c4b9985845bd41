"""Cancel a request when its client disconnects. `Service.run_computation` and `ReaderProcess.call_function` propagate
the cancellation.
"""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from app.api.error_handlers import RETRY_HEADERS, build_problem_response

_WATCH_DELAY_SECONDS = 0.1  # most requests finish sooner, and so never create a watcher task
_CLIENT_CLOSED_REQUEST = 499  # nginx's status code; appears only in logs and metrics


class DisconnectMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        watcher = _DisconnectWatcher(scope, receive, send)
        try:
            await self._app(scope, watcher.receive, watcher.send)
        except asyncio.CancelledError:
            if watcher.response_started:
                raise
            if watcher.client_disconnected:
                await send({"type": "http.response.start", "status": _CLIENT_CLOSED_REQUEST, "headers": []})
            else:  # the server cancels unfinished requests when its shutdown timeout expires
                shutdown_response = build_problem_response(
                    503, "shutting_down", "The service is stopping. Try again shortly.", RETRY_HEADERS
                )
                await shutdown_response(scope, receive, send)
        finally:
            watcher.stop_watching()


class _DisconnectWatcher:
    """Wrap a request's ASGI channels, and cancel its task if the client disconnects before the response starts."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._request_task = asyncio.current_task()
        self._watch_handle: asyncio.TimerHandle | asyncio.Task[None] | None = None
        self.response_started = self.client_disconnected = False
        if scope["method"] == "GET":
            self._schedule_watch()

    async def receive(self) -> Message:
        message = await self._receive()
        if not (message.get("more_body") or self._watch_handle):  # an earlier watcher would consume body messages
            self._schedule_watch()
        return message

    async def send(self, message: Message) -> None:
        self.response_started = True
        self.stop_watching()
        await self._send(message)

    def stop_watching(self) -> None:
        if self._watch_handle:
            self._watch_handle.cancel()

    def _schedule_watch(self) -> None:
        def start_watching() -> None:
            self._watch_handle = asyncio.create_task(self._cancel_on_disconnect())

        self._watch_handle = asyncio.get_running_loop().call_later(_WATCH_DELAY_SECONDS, start_watching)

    async def _cancel_on_disconnect(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.client_disconnected = True
        if self._request_task:
            self._request_task.cancel()
