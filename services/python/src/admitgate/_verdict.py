"""A handler's judgement, and the reply that the judgements of all handlers make."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Literal

from admitgate._generated import backend_pb2 as pb

_FORBIDDEN = (403, "Forbidden")
_SEVERITIES = {"Info": pb.SEVERITY_INFO, "Warning": pb.SEVERITY_WARNING, "Critical": pb.SEVERITY_CRITICAL}


@dataclass(frozen=True)
class Finding:
    """Something that a handler noticed, which the gateway sends to the operator's alerting.

    rule: Names the rule that fired, the same each time, such as "privileged".
    reads: All of the object that the finding depends on. The default is the backend's reads.
    """

    rule: str
    message: str
    _: KW_ONLY
    severity: Literal["Info", "Warning", "Critical"] = "Warning"
    field: str = ""
    reads: Sequence[str] = ()


class RuleError(Exception):
    """A rule could not be evaluated. The gateway logs its name, and shows the message to the requester alone."""

    def __init__(self, rule: str, message: str) -> None:
        super().__init__(message)
        self.rule = rule


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What `allow`, `deny` and `invalid` return. Its methods return a new Verdict."""

    allowed: bool
    message: str = ""
    code: int = 0
    reason: str = ""
    causes: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    audit_annotations: Mapping[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    findings_complete: bool = False

    def with_warning(self, warning: str) -> "Verdict":
        """Adds a line for the client to see."""
        return replace(self, warnings=(*self.warnings, warning))

    def with_audit_annotation(self, key: str, value: str) -> "Verdict":
        """Adds an entry to the apiserver's audit log."""
        return replace(self, audit_annotations={**self.audit_annotations, key: value})

    def with_findings(self, *findings: Finding, complete: bool = False) -> "Verdict":
        """Adds findings. With `complete` a denial has one for each fault, so an operator can waive them one by one."""
        # Here a mistake fails one handler. In the reply it would take the denials of the others with it.
        if not all(isinstance(finding, Finding) for finding in findings):
            raise TypeError("each argument must be a Finding")
        return replace(self, findings=(*self.findings, *findings), findings_complete=complete)


def allow() -> Verdict:
    """Has no objection to the request."""
    return Verdict(allowed=True)


def deny(message: str, *, code: int = 403, reason: str = "") -> Verdict:
    """Denies the request. A code outside 400 to 599 means 403."""
    return Verdict(allowed=False, message=message, code=code, reason=reason)


def invalid(faults: Mapping[str, str]) -> Verdict:
    """Denies with 422, given what is wrong with each field. It allows if there is no fault."""
    if not isinstance(faults, Mapping):  # None, from a function that forgot to return, must not allow.
        raise TypeError("faults must be a mapping from a field to what is wrong with it")
    if not faults:
        return allow()
    message = "; ".join(f"{path}: {fault}" for path, fault in faults.items())
    return Verdict(allowed=False, message=message, code=422, reason="Invalid", causes=dict(faults))


def text(value: object) -> str:
    """Makes anything fit for protobuf. A failed call would turn a denial into an allow under a fail-open policy."""
    return str(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _status(denial: Verdict) -> tuple[int, str]:
    code = denial.code if isinstance(denial.code, int) and 400 <= denial.code <= 599 else 403
    return _FORBIDDEN if code == 403 and not denial.reason else (code, text(denial.reason))


def _deny(denials: list[Verdict], request: pb.Request) -> pb.Deny:
    statuses = {_status(denial) for denial in denials}
    code, reason = statuses.pop() if len(statuses) == 1 else _FORBIDDEN
    out = pb.Deny(message="; ".join(text(denial.message) for denial in denials), code=code, reason=reason)
    if any(denial.causes for denial in denials):
        out.details.MergeFrom(pb.StatusDetails(name=request.name, group=request.kind.group, kind=request.kind.kind))
        for denial in denials:
            for path, fault in denial.causes.items():
                out.details.causes.add(reason="FieldValueInvalid", field=text(path), message=text(fault))
            # kubectl may print the causes and hide the message.
            if not denial.causes:
                out.details.causes.add(message=text(denial.message))
    return out


def merge(verdicts: list[Verdict], request: pb.Request) -> pb.Verdict:
    """Denies if any verdict does, and keeps the notes of all."""
    denials = [verdict for verdict in verdicts if not verdict.allowed]
    if denials:
        complete = all(denial.findings_complete and denial.findings for denial in denials)
        out = pb.Verdict(deny=_deny(denials, request), findings_complete=complete)
    else:
        out = pb.Verdict(allow=pb.Allow())
    for verdict in verdicts:
        out.warnings.extend(map(text, verdict.warnings))
        for key, value in verdict.audit_annotations.items():
            out.audit_annotations[text(key)] = text(value)
        for finding in verdict.findings:
            out.findings.add(
                rule=text(finding.rule),
                message=text(finding.message),
                severity=_SEVERITIES.get(finding.severity, pb.SEVERITY_UNSPECIFIED),
                field=text(finding.field),
                reads=[text(pointer) for pointer in finding.reads],
            )
    return out
