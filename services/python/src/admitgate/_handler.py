"""Handlers, and the requests that they want."""

import copy
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeVar

from admitgate._generated import backend_pb2 as pb
from admitgate._json import Object, encode
from admitgate._request import INCLUDES, OPERATIONS, Include, Operation, Request
from admitgate._verdict import Verdict

Function = Callable[[Request, Object], Verdict | Awaitable[Verdict]]

_NAME = r"(\*|[a-z0-9.-]+)"
_SCOPES = {"*": pb.SCOPE_UNSPECIFIED, "Cluster": pb.SCOPE_CLUSTER, "Namespaced": pb.SCOPE_NAMESPACED}
_OUTCOMES = {
    None: pb.OUTCOME_UNSPECIFIED,
    "Allowed": pb.OUTCOME_ALLOWED,
    "Patched": pb.OUTCOME_PATCHED,
    "Denied": pb.OUTCOME_DENIED,
}

_K = TypeVar("_K")
_V = TypeVar("_V")


@dataclass(frozen=True)
class Example:
    """A request, and what the whole backend makes of it. The contract tests run it.

    manifest: An object to create, or a whole AdmissionReview.
    old_manifest: Makes the request an UPDATE, or a DELETE if there is no manifest.
    outcome: Required, unless there is a result.
    result: The whole object after the patch.
    """

    name: str
    manifest: Object | None = None
    _: KW_ONLY
    old_manifest: Object | None = None
    namespace_object: Object | None = None
    parent: Object | None = None
    outcome: Literal["Allowed", "Patched", "Denied"] | None = None
    result: Object | None = None


class Match:
    """Which requests a handler wants, and what it needs in them."""

    def __init__(
        self,
        group: str = "",
        version: str = "",
        *resources: str,
        operations: Sequence[Operation] = (),
        scope: Literal["*", "Cluster", "Namespaced"] = "*",
        include: Sequence[Include] = (),
        reads: Sequence[str] = (),
        examples: Sequence[Example] = (),
        undeclared: bool = False,
    ) -> None:
        """Matches as a webhook's rule does: the core group is "", "*" is any, and a subresource is "pods/exec".

        operations: by default CREATE and UPDATE; CREATE alone for a mutator of Pods; CONNECT for exec and its like.
        include: any of "Namespace", "Parent", "ManagedFields", "SecretData" and "Cluster". The AdmissionBackend must
            grant the last two.
        reads: all that the handler looks at or writes, as JSON Pointers with * for any one segment. Once every
            handler declares them, the gateway sends only those parts, and any other field can look absent.
        examples: requests that `admitgate contract` runs.
        undeclared: also matches the requests that no rule covers, which otherwise fail.
        """
        if not resources and not undeclared:
            raise ValueError('a match needs a group, a version and a resource, such as Match("", "v1", "pods")')
        if group == "core" or not re.fullmatch(f"{_NAME}?", group):
            raise ValueError(f'{group!r} is not a group, such as apps, or "" for the core group')
        if resources and not re.fullmatch(_NAME, version):
            raise ValueError(f"{version!r} is not a version, such as v1")
        for resource in resources:
            if not re.fullmatch(f"{_NAME}(/{_NAME})?", resource):
                raise ValueError(f"{resource!r} is not a lower-case plural, such as pods or pods/exec")
        self._group = group
        self._version = version
        self._resources = resources
        self._operations = [_look_up("operations", OPERATIONS, name) for name in operations]
        self._scope = _look_up("scope", _SCOPES, scope)
        self._include = [_look_up("include", INCLUDES, name) for name in include]
        self._reads = list(reads)
        self._examples = [_example(example) for example in examples]
        self._undeclared = undeclared


class Handler:
    """A function with the requests that it wants. `validator` and `mutator` make one."""

    def __init__(self, role: pb.Role, match: Match, function: Function) -> None:
        self._role = role
        self._match = match
        self._function = function
        self._why_not_reusable = ""
        # One rule each: the apiserver refuses a rule whose resources overlap.
        self._rules = [
            pb.Rule(
                api_groups=[match._group],
                api_versions=[match._version],
                resources=[resource],
                operations=match._operations or _default_operations(role, match._group, resource),
                scope=match._scope,
            )
            for resource in match._resources
        ]

    def not_reusable(self, reason: str) -> "Handler":
        """Returns a handler that takes back the promise of `reuse_answers` for the params that gave it.

        It overrides spec.reuseAnswers too: no handler of these params is given an anonymous request.
        The operator is shown the reason, such as "it reads the user". An empty reason changes nothing.
        """
        changed = copy.copy(self)
        changed._why_not_reusable = reason
        return changed


def validator(match: Match, function: Function) -> Handler:
    """Judges objects, after every mutator has run. On DELETE the object is the stored one, or empty.

    The object is as json.loads gives it, with exact integers. On CONNECT it holds the options.

    A plain function runs in a thread, so it may wait for outside data. Each set of params has up to 256 threads.
    An async function runs on the server's loop, which it must not block, and is cancelled at the deadline.
    """
    return Handler(pb.ROLE_VALIDATOR, match, function)


def mutator(match: Match, function: Function) -> Handler:
    """Changes objects. The function edits one in place. Edits are dropped on DELETE and beside a denial."""
    return Handler(pb.ROLE_MUTATOR, match, function)


def covers(rule: pb.Rule, request: pb.Request) -> bool:
    """Tells whether a rule of a Handler covers a request, as kube-apiserver would."""
    target = request.resource
    resource, _, sub_resource = rule.resources[0].partition("/")
    is_namespace = (target.group, target.version, target.resource) == ("", "v1", "namespaces")
    scope = pb.SCOPE_NAMESPACED if request.namespace and not is_namespace else pb.SCOPE_CLUSTER
    return (
        request.operation in rule.operations
        and rule.api_groups[0] in ("*", target.group)
        and rule.api_versions[0] in ("*", target.version)
        and resource in ("*", target.resource)
        and sub_resource in ("*", request.sub_resource)
        and rule.scope in (pb.SCOPE_UNSPECIFIED, scope)
    )


def _default_operations(role: pb.Role, group: str, pattern: str) -> list[pb.Operation]:
    resource, _, sub_resource = pattern.partition("/")
    core = group in ("", "*")
    if core and sub_resource in ("exec", "attach", "portforward", "proxy"):
        return [pb.OPERATION_CONNECT]
    # Most of a Pod is immutable.
    if core and role == pb.ROLE_MUTATOR and resource == "pods" and sub_resource in ("", "*"):
        return [pb.OPERATION_CREATE]
    return [pb.OPERATION_CREATE, pb.OPERATION_UPDATE]


def _look_up(what: str, table: Mapping[_K, _V], name: _K) -> _V:
    if name not in table:
        raise ValueError(f"{what}: {name!r} is not one of {', '.join(str(key) for key in table if key)}")
    return table[name]


def _example(example: Example) -> pb.Example:
    def optional(value: Object | None) -> bytes:
        return b"" if value is None else encode(value)

    return pb.Example(
        name=example.name,
        manifest=optional(example.manifest),
        old_manifest=optional(example.old_manifest),
        namespace_object=optional(example.namespace_object),
        parent=optional(example.parent),
        outcome=_look_up("outcome", _OUTCOMES, example.outcome),
        result=optional(example.result),
    )
