"""Answers a shared call: one message with the calls of several validators."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator

import grpc

from admitgate._binding import CANCELLED_HANDLER, CallError, to_call_error
from admitgate._generated import backend_pb2 as pb

Validate = Callable[[bytes, pb.Request, float | None], Awaitable[pb.Verdict]]
"""Takes params, a request and a deadline by time.monotonic()."""

# It bounds the tasks that one message can start. The gateway sends at most 128 calls.
_MAX_CALLS = 1024
_MAX_RESPONSE_BYTES = 32 << 10  # the contract's limit
_FRAMING_BYTES = 4  # the tag and the length of an answer in a response
# The gateway knows this text, and makes the call again through Validate.
_TOO_LARGE = "the answer is too large for a shared call"


async def answer_calls(
    message: pb.StreamRequest, validate: Validate, deadline: float | None, write: Callable[[bytes], Awaitable[None]]
) -> None:
    """Runs the calls side by side, and writes each answer as soon as it is ready."""
    if not message.calls:
        raise CallError(grpc.StatusCode.UNIMPLEMENTED, "this server takes only shared calls on a stream")
    if len(message.calls) > _MAX_CALLS:
        raise CallError(grpc.StatusCode.INVALID_ARGUMENT, f"a shared call may have at most {_MAX_CALLS} calls")
    ready: asyncio.Queue[pb.SharedAnswer] = asyncio.Queue()
    parts = [_Part(message, index, validate, deadline, ready) for index in range(len(message.calls))]
    try:
        unsent = len(parts)
        while unsent:
            answers = [await ready.get()]
            answers.extend(ready.get_nowait() for _ in range(ready.qsize()))
            unsent -= len(answers)
            for response in _pack(answers):
                await write(response.SerializeToString())
    finally:
        for part in parts:
            part.stop()


class _Part:
    """One call of a message, which runs as a task. It queues one answer: the task's, or an error at its deadline."""

    def __init__(
        self,
        message: pb.StreamRequest,
        index: int,
        validate: Validate,
        deadline: float | None,
        ready: asyncio.Queue[pb.SharedAnswer],
    ) -> None:
        call = message.calls[index]
        self._request = message.requests[call.request] if call.request < len(message.requests) else None
        self._index = index
        self._ready = ready
        self._timer: asyncio.TimerHandle | None = None
        if call.timeout_micros > 0:
            seconds = call.timeout_micros / 1e6
            self._timer = asyncio.get_running_loop().call_later(seconds, self._expire)
            own_deadline = time.monotonic() + seconds
            deadline = own_deadline if deadline is None else min(deadline, own_deadline)
        self._stopped = False
        self._task = asyncio.create_task(self._run(validate, call.params, deadline))
        self._task.add_done_callback(self._finish)

    def stop(self) -> None:
        """Cancels the call, which then queues no answer. A handler in a thread runs on, as after a unary call."""
        self._stopped = True
        self._task.cancel()
        if self._timer:
            self._timer.cancel()

    async def _run(self, validate: Validate, params: bytes, deadline: float | None) -> pb.Verdict:
        if self._request is None:
            raise CallError(grpc.StatusCode.INVALID_ARGUMENT, "the call names no request of its message")
        return await validate(params, self._request, deadline)

    def _finish(self, task: asyncio.Task[pb.Verdict]) -> None:
        if task.cancelled():
            self._answer(CallError(grpc.StatusCode.UNKNOWN, CANCELLED_HANDLER))
        elif error := task.exception():
            self._answer(to_call_error(error))
        else:
            self._answer(task.result())

    def _expire(self) -> None:
        self._answer(CallError(grpc.StatusCode.DEADLINE_EXCEEDED, "the call's timeout has passed"))

    def _answer(self, result: pb.Verdict | CallError) -> None:
        if self._stopped:
            return
        self.stop()
        uid = "" if self._request is None else self._request.uid
        if isinstance(result, CallError):
            self._ready.put_nowait(pb.SharedAnswer(call=self._index, uid=uid, error=result.proto()))
        else:
            self._ready.put_nowait(pb.SharedAnswer(call=self._index, uid=uid, verdict=result))


def _pack(answers: Iterable[pb.SharedAnswer]) -> Iterator[pb.StreamResponse]:
    """Puts answers into as few responses as their size allows. One that fits in none becomes an error."""
    batch: list[pb.SharedAnswer] = []
    room = _MAX_RESPONSE_BYTES
    for answer in answers:
        if answer.ByteSize() + _FRAMING_BYTES > _MAX_RESPONSE_BYTES:
            error = CallError(grpc.StatusCode.RESOURCE_EXHAUSTED, _TOO_LARGE)
            answer = pb.SharedAnswer(call=answer.call, uid=answer.uid, error=error.proto())
        size = answer.ByteSize() + _FRAMING_BYTES
        if batch and size > room:
            yield pb.StreamResponse(answers=batch)
            batch, room = [], _MAX_RESPONSE_BYTES
        batch.append(answer)
        room -= size
    yield pb.StreamResponse(answers=batch)
