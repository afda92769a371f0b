"""A backend's whole main function: flags, limits and shutdown."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, is_dataclass
from datetime import timedelta
from typing import TypeVar

import grpc

from admitgate._binding import Binding
from admitgate._handler import Handler
from admitgate._log import log
from admitgate._params import decode_params
from admitgate._service import Service, Setup
from admitgate._transport import Transport

_P = TypeVar("_P")

_MAX_MESSAGE_BYTES = 128 << 20  # the contract's limit; gRPC's default is 4 MiB
_DRAIN_SECONDS = 20  # within the 30 s that a Pod has by default
_RECURSION_LIMIT = 2000  # an object may nest 1,000 deep, which is Python's whole default
_OPTIONS = [
    ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", _MAX_MESSAGE_BYTES),
    # The gateway pings every 10 s. By default gRPC closes such a connection.
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    ("grpc.keepalive_permit_without_calls", 1),
    # Or a second process would share the port without a word.
    ("grpc.so_reuseport", 0),
]


@dataclass
class _NoParams:
    pass


def _always() -> bool:
    return True


def serve(*handlers: Handler, ready: Callable[[], bool] = _always, reuse_answers: timedelta = timedelta()) -> None:
    """Serves a backend that takes no params, as the command line says, until SIGTERM or an interrupt.

    Every handler that covers a request is called, in the order given. While `ready` says no, as until a cache is
    filled, health is NOT_SERVING and each review fails without reaching a handler. It must not block.

    `reuse_answers` lets the gateway reuse an answer for that long, up to 10 minutes. It promises that the handlers have
    no side effect, and that they answer by their params, their reads, the namespace, the resource and the operation.

    The flags are --listen, and either --plaintext or --tls-cert-file and --tls-key-file, with --tls-client-ca-file and
    --tls-client-name for mutual TLS. A wildcard in a client's certificate matches no name. The files are read again
    when they change. On SIGTERM, running calls get 20 s. There is no gRPC reflection, no `grpc.streaming`, and no
    bound on the bytes that are in progress.
    """
    Binding(handlers)  # A mistake stops the program, and does not wait for the first call.
    serve_with_params(_NoParams, lambda _: handlers, ready=ready, reuse_answers=reuse_answers)


def serve_with_params(
    params: type[_P],
    setup: Callable[[_P], Iterable[Handler]],
    *,
    ready: Callable[[], bool] = _always,
    reuse_answers: timedelta = timedelta(),
) -> None:
    """Like `serve`, for handlers that follow from the params of each AdmissionBackend that points here.

    Params are decoded strictly into the dataclass. A field may be a str, int, float, bool, list, dict, Literal, union,
    dataclass or Any. Setup runs in a thread, once for each distinct params, and refuses them with a ValueError, which
    the operator sees. The 1,024 most recently used results are kept.
    """
    if not is_dataclass(params):
        raise TypeError("params must be a dataclass")
    if not isinstance(reuse_answers, timedelta):
        raise TypeError("reuse_answers must be a timedelta, such as timedelta(minutes=1)")
    reuse_millis = max(reuse_answers // timedelta(milliseconds=1), 0)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    asyncio.run(_run(lambda data: Binding(setup(decode_params(params, data)), reuse_millis), Transport(), ready))


async def _run(setup: Setup, transport: Transport, ready: Callable[[], bool]) -> None:
    draining = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, draining.set)
    await transport.await_files(draining)
    if draining.is_set():
        return
    service = Service(setup, transport.admits, ready, draining)
    server = grpc.aio.server(handlers=service.handlers(), options=_OPTIONS)
    address = transport.listen(server)
    await server.start()
    log("listening", address=address)

    await draining.wait()
    log("draining")
    await _drain(server, service)


async def _drain(server: grpc.aio.Server, service: Service) -> None:
    """Stops the server once its handlers have finished, or the process if they take too long."""
    # gRPC must never cancel a running handler: the gateway would take that call for one that had not begun.
    # Python also waits for its threads when it exits, and one may be stuck in a handler.
    last_resort = threading.Timer(_DRAIN_SECONDS, os._exit, [0])
    last_resort.daemon = True
    last_resort.start()
    stopped = asyncio.create_task(server.stop(2 * _DRAIN_SECONDS))
    idle = asyncio.create_task(service.close_when_idle())
    await asyncio.wait([stopped, idle], return_when=asyncio.FIRST_COMPLETED)
    if not stopped.done():
        # gRPC can queue a call just after it has emptied its queue, and then neither begins nor ends that call.
        log("ending the calls that reached no handler")
        await server.stop(0)
    await stopped
