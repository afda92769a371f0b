"""Answers the contract's calls, and those of gRPC health."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import TypeAlias, TypeVar

import grpc
from google.protobuf import any_pb2, wrappers_pb2

from admitgate._binding import CANCELLED_HANDLER, Binding, CallError, to_call_error
from admitgate._generated import backend_pb2 as pb
from admitgate._log import log_exception
from admitgate._shared import answer_calls
from admitgate._threads import threads

Setup = Callable[[bytes], Binding]
Context: TypeAlias = grpc.aio.ServicerContext

_T = TypeVar("_T")

_PACKAGE = "admitgate.backend.v1"
_SERVICES = ("", *(f"{_PACKAGE}.{name}Service" for name in ("Backend", "Validator", "Mutator", "Stream")))
# Far more than the Backends that point to one process. It bounds what years of edits to their params leave behind.
_MAX_BINDINGS = 1024
# The values of grpc.health.v1.HealthCheckResponse, encoded, which saves a dependency.
_SERVING = b"\x08\x01"
_NOT_SERVING = b"\x08\x02"
_SERVICE_UNKNOWN = b"\x08\x03"
_WATCH_SECONDS = 0.1  # how far a watch may lag behind the readiness hook
# Long enough for the last replies to be sent, and short enough to send a call again within the default timeout of 2 s.
_IDLE_SECONDS = 1
# When gRPC shuts down, it cancels the calls that are still queued. This tells the gateway that no other call ends so,
# and that it may therefore send such a call to another replica.
_DESCRIBE_METADATA = (("admitgate-cancelled-is-unstarted", "true"),)


class Service:
    def __init__(
        self, setup: Setup, admits: Callable[[Context], bool], ready: Callable[[], bool], draining: asyncio.Event
    ) -> None:
        self._setup = setup
        self._admits = admits
        self._ready = ready
        self._draining = draining
        self._bindings: OrderedDict[bytes, asyncio.Future[Binding]] = OrderedDict()
        self._running = 0
        self._idle_since = 0.0
        self._closed = False

    def handlers(self) -> list[grpc.GenericRpcHandler]:
        watch = grpc.unary_stream_rpc_method_handler(self._watch)
        services = {
            f"{_PACKAGE}.BackendService": {"Describe": self._unary(self._describe)},
            f"{_PACKAGE}.ValidatorService": {"Validate": self._unary(self._validate)},
            f"{_PACKAGE}.MutatorService": {"Mutate": self._unary(self._mutate)},
            f"{_PACKAGE}.StreamService": {"Stream": grpc.stream_stream_rpc_method_handler(self._stream)},
            "grpc.health.v1.Health": {"Check": self._unary(self._check), "Watch": watch},
        }
        return [grpc.method_handlers_generic_handler(name, methods) for name, methods in services.items()]

    async def close_when_idle(self) -> None:
        """Returns once no call has been running for a while. No call reaches a handler after that."""
        self._idle_since = time.monotonic()
        while self._running or time.monotonic() - self._idle_since < _IDLE_SECONDS:
            await asyncio.sleep(_WATCH_SECONDS)
        self._closed = True

    async def _authorize(self, context: Context) -> None:
        if not self._admits(context):
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, "the client's certificate holds no --tls-client-name")

    def _unary(self, method: Callable[[bytes, Context], Awaitable[bytes]]) -> grpc.RpcMethodHandler:
        async def handle(data: bytes, context: Context) -> bytes:
            await self._authorize(context)
            return await self._answer(method, data, context)

        return grpc.unary_unary_rpc_method_handler(handle)

    async def _stream(self, _: object, context: Context) -> None:
        """Answers one shared call, and ends. Until that has arrived, the stream holds no thread and delays no drain."""
        await self._authorize(context)
        data = await context.read()
        if data is not grpc.aio.EOF:
            await self._answer(self._validate_shared, data, context)

    async def _answer(self, method: Callable[[bytes, Context], Awaitable[_T]], data: bytes, context: Context) -> _T:
        """Runs a method as a call that a drain waits for, and turns its exceptions into a status."""
        if self._closed:
            await context.abort(grpc.StatusCode.CANCELLED, "CANCELLED")  # as gRPC ends a queued call
        self._running += 1
        try:
            return await method(data, context)
        except Exception as error:
            failure = to_call_error(error)
        except BaseException:
            # A handler may raise CancelledError itself. Without a status gRPC would end the call with CANCELLED,
            # and the gateway would send it again. An abort always raises, also if the caller has gone.
            with suppress(grpc.aio.BaseError):
                await context.abort(grpc.StatusCode.UNKNOWN, CANCELLED_HANDLER)
            raise
        finally:
            self._running -= 1
            self._idle_since = time.monotonic()
        await context.abort(failure.code, failure.message, _trailers(failure))
        raise failure

    async def _describe(self, data: bytes, context: Context) -> bytes:
        binding = await self._bind(pb.DescribeRequest.FromString(data).params)
        await context.send_initial_metadata(_DESCRIBE_METADATA)
        return binding.description.SerializeToString()

    async def _validate(self, data: bytes, context: Context) -> bytes:
        call = pb.ValidateRequest.FromString(data)
        verdict = await self._judge(call.params, call.request, _deadline(context))
        return pb.ValidateResponse(verdict=verdict).SerializeToString()

    async def _validate_shared(self, data: bytes, context: Context) -> None:
        # A write fails if the gateway has stopped waiting, which is nothing to log.
        with suppress(grpc.aio.BaseError):
            await answer_calls(pb.StreamRequest.FromString(data), self._judge, _deadline(context), context.write)

    async def _judge(self, params: bytes, request: pb.Request, deadline: float | None) -> pb.Verdict:
        self._require_ready()
        binding = await self._bind(params)
        verdict, _ = await binding.review(pb.ROLE_VALIDATOR, request, deadline)
        return verdict

    async def _mutate(self, data: bytes, context: Context) -> bytes:
        self._require_ready()
        call = pb.MutateRequest.FromString(data)
        binding = await self._bind(call.params)
        verdict, patch = await binding.review(pb.ROLE_MUTATOR, call.request, _deadline(context))
        return pb.MutateResponse(verdict=verdict, patch=patch).SerializeToString()

    def _is_ready(self) -> bool:
        try:
            return self._ready() is True  # A coroutine, which nobody awaits, is no yes.
        except Exception as error:
            log_exception("the readiness hook failed", error)
            return False

    def _require_ready(self) -> None:
        if not self._is_ready():
            raise CallError(grpc.StatusCode.UNAVAILABLE, "the backend is not ready")

    def _health(self) -> bytes:
        return _SERVING if self._is_ready() and not self._draining.is_set() else _NOT_SERVING

    async def _bind(self, params: bytes) -> Binding:
        """Sets params up once, without holding up calls that have other params."""
        pending = self._bindings.get(params)
        if pending is None:
            pending = asyncio.get_running_loop().run_in_executor(threads, self._setup, params)
            self._bindings[params] = pending
            if len(self._bindings) > _MAX_BINDINGS:
                self._bindings.popitem(last=False)
        self._bindings.move_to_end(params)
        try:
            # Other calls wait for it too, so the end of this one must not cancel it.
            return await asyncio.shield(pending)
        except Exception as error:
            # The cause may pass, such as a file that setup reads.
            self._bindings.pop(params, None)
            if isinstance(error, ValueError):
                raise CallError(grpc.StatusCode.INVALID_ARGUMENT, str(error)) from None
            raise

    async def _check(self, data: bytes, _: Context) -> bytes:
        if not _names_a_service(data):
            raise CallError(grpc.StatusCode.NOT_FOUND, "unknown service")
        return self._health()

    async def _watch(self, data: bytes, context: Context) -> AsyncIterator[bytes]:
        """Ends when serving does: an open watch is a running call, and would hold up the drain."""
        await self._authorize(context)
        reported = b""
        while not self._draining.is_set():
            health = self._health() if _names_a_service(data) else _SERVICE_UNKNOWN
            if health != reported:
                reported = health
                yield health
            await asyncio.sleep(_WATCH_SECONDS)
        yield _NOT_SERVING


def _names_a_service(health_request: bytes) -> bool:
    # Both messages are one string, in field 1.
    return wrappers_pb2.StringValue.FromString(health_request).value in _SERVICES


def _deadline(context: Context) -> float | None:
    remaining: float | None = context.time_remaining()
    return None if remaining is None else time.monotonic() + remaining


def _trailers(failure: CallError) -> tuple[tuple[str, bytes], ...]:
    """Puts the failed rules among the details of a google.rpc.Status."""
    if not failure.failed_rules:
        return ()
    detail = any_pb2.Any()
    detail.Pack(pb.CallError(failed_rules=failure.failed_rules))
    # A Status starts as a CallError does. Its details are field 3, which replaces the tag of the wrapper's field 1.
    start = pb.CallError(code=failure.code.value[0], message=failure.message).SerializeToString()
    details = b"\x1a" + wrappers_pb2.BytesValue(value=detail.SerializeToString()).SerializeToString()[1:]
    return (("grpc-status-details-bin", start + details),)
