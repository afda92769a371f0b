"""What a backend does with one set of params: its description, and its reviews."""

import inspect
from collections.abc import Iterable, Sequence

import grpc
from google.protobuf.message import DecodeError

from admitgate import _reads
from admitgate._generated import backend_pb2 as pb
from admitgate._handler import Function, Handler, covers
from admitgate._json import Object, decode, diff, encode, encode_patch
from admitgate._log import log_exception
from admitgate._request import OPERATION_NAMES, Request, new_request
from admitgate._threads import ThreadShare
from admitgate._verdict import RuleError, Verdict, merge, text

CANCELLED_HANDLER = "a handler was cancelled"


class CallError(Exception):
    """The gRPC status of a failed call."""

    def __init__(self, code: grpc.StatusCode, message: str, failed_rules: Sequence[str] = ()) -> None:
        self.code = code
        # It travels in a header, and a client drops the call if those are too large.
        self.message = text(message[:500])
        self.failed_rules = failed_rules

    def proto(self) -> pb.CallError:
        return pb.CallError(code=self.code.value[0], message=self.message, failed_rules=self.failed_rules)


def to_call_error(error: BaseException) -> CallError:
    """Returns the status for any exception. It leaves out an unknown one's text, which may quote an object."""
    if isinstance(error, CallError):
        return error
    if isinstance(error, DecodeError):
        return CallError(grpc.StatusCode.INTERNAL, "the message cannot be decoded")
    log_exception("a call failed", error)
    return CallError(grpc.StatusCode.UNKNOWN, "the call failed; the backend's log has the stack")


class Binding:
    def __init__(self, handlers: Iterable[Handler], reuse_millis: int = 0) -> None:
        self._handlers = list(handlers)
        self._threads = ThreadShare()
        matches = [handler._match for handler in self._handlers]
        rules = _distinct_rules(self._handlers)
        validator_rules = _distinct_rules(h for h in self._handlers if h._role == pb.ROLE_VALIDATOR)
        if not rules:
            raise ValueError("no handler names a resource")
        self._reads = _reads.describe([match._reads for match in matches])
        self.description = pb.DescribeResponse(
            roles=sorted({handler._role for handler in self._handlers}),
            rules=rules,
            validator_rules=validator_rules if len(validator_rules) < len(rules) else [],
            include=sorted({content for match in matches for content in match._include}),
            examples=[example for match in matches for example in match._examples],
            reads=self._reads,
            shared_calls=True,
        )
        reasons = [handler._why_not_reusable for handler in self._handlers if handler._why_not_reusable]
        if reasons:
            self.description.why_not_reusable = text(reasons[0])
        # To read the cluster is no objection, since an operator may accept look-ups that are stale.
        elif pb.INCLUDE_CLUSTER not in self.description.include:
            self.description.reuse_millis = reuse_millis

    async def review(self, role: pb.Role, source: pb.Request, deadline: float | None) -> tuple[pb.Verdict, bytes]:
        """Runs the handlers of one role, and returns their verdict and patch."""
        handlers = self._choose(role, source)
        view = _reads.View(source.view) if source.view else None
        if view and source.view != self._reads and not view.covers(self._reads or [_reads.WHOLE]):
            return pb.Verdict(reads=self._reads), b""

        request = new_request(source, deadline)
        deleting = source.operation == pb.OPERATION_DELETE
        mutating = role == pb.ROLE_MUTATOR and not deleting
        original = (source.old_object or b"{}") if deleting else source.object
        if handlers and not original:
            raise CallError(grpc.StatusCode.UNKNOWN, "the request has no object")
        current = original
        fits_view = True
        verdicts: list[Verdict] = []
        failures: list[Exception] = []
        for handler in handlers:
            # The others still run after a failure: it may be ignored, and their denial may not.
            try:
                document = decode(current)
                in_place = view.watch(document) if view and mutating else None
                verdict = await _call(handler._function, request, document, self._threads)
                if mutating and verdict.allowed:
                    current = encode(document)
                    fits_view = fits_view and (in_place is None or in_place())
                verdicts.append(verdict)
            except Exception as error:
                log_exception("a handler failed", error)
                failures.append(error)

        out = merge(verdicts, source)
        denied = out.HasField("deny")
        if failures:
            failed_rules = [text(error.rule) for error in failures if isinstance(error, RuleError)]
            if not denied:
                raise CallError(grpc.StatusCode.UNKNOWN, "; ".join(map(_explain, failures)), failed_rules)
            out.findings_complete = False
            out.failed_rules.extend(failed_rules)
        if view:
            out.reads.extend(self._reads)
        out.reusable = source.anonymous and self.description.reuse_millis > 0
        if denied or current is original:
            return out, b""
        changes = list(diff(decode(original), decode(current)))
        if view and not (fits_view and all(map(view.permits, changes))):
            return pb.Verdict(reads=[_reads.WHOLE]), b""
        return out, encode_patch(changes)

    def _choose(self, role: pb.Role, request: pb.Request) -> list[Handler]:
        """There is rightly no handler if only the other role wants the request: one list of rules describes both."""
        if pb.INCLUDE_CLUSTER in self.description.include and not request.cluster_granted:
            message = "these params read the cluster, and the call lacks the grant: add Cluster to spec.include"
            raise CallError(grpc.StatusCode.FAILED_PRECONDITION, message)
        if request.anonymous and self.description.why_not_reusable:  # The gateway then sends the full request.
            message = f"the request is anonymous, but {self.description.why_not_reusable}"
            raise CallError(grpc.StatusCode.FAILED_PRECONDITION, message)
        if role not in self.description.roles:
            name = "mutator" if role == pb.ROLE_MUTATOR else "validator"
            raise CallError(grpc.StatusCode.UNIMPLEMENTED, f"the backend is no {name}: check spec.roles")
        chosen = [handler for handler in self._handlers if any(covers(rule, request) for rule in handler._rules)]
        chosen = chosen or [handler for handler in self._handlers if handler._match._undeclared]
        if not chosen or request.operation not in OPERATION_NAMES:
            target = request.resource
            name = "/".join([target.group, target.version, target.resource, request.sub_resource]).strip("/")
            operation = OPERATION_NAMES.get(request.operation, "an unknown operation")
            message = f'the backend has no handler for {operation} of "{name}": check spec.rules'
            raise CallError(grpc.StatusCode.FAILED_PRECONDITION, message)
        return [handler for handler in chosen if handler._role == role]


def _distinct_rules(handlers: Iterable[Handler]) -> list[pb.Rule]:
    return list({rule.SerializeToString(): rule for handler in handlers for rule in handler._rules}.values())


async def _call(function: Function, request: Request, document: Object, threads: ThreadShare) -> Verdict:
    result: object
    if inspect.iscoroutinefunction(function):
        result = function(request, document)
    else:
        result = await threads.run(lambda: function(request, document))
    if inspect.isawaitable(result):
        result = await result
    if not isinstance(result, Verdict):
        raise _NoVerdict("a handler returned no verdict: end it with `return allow()`")
    return result


class _NoVerdict(Exception):
    pass


def _explain(error: Exception) -> str:
    if isinstance(error, (RuleError, _NoVerdict)):
        return str(error)
    return f"a handler raised {type(error).__name__}; the backend's log has the stack"
