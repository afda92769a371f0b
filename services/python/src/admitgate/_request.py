"""The request that a handler gets."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

from admitgate._generated import backend_pb2 as pb
from admitgate._json import Object, decode

Operation = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
Include = Literal["ManagedFields", "SecretData", "Namespace", "Parent", "Cluster"]

OPERATIONS: dict[Operation, pb.Operation] = {
    "CREATE": pb.OPERATION_CREATE,
    "UPDATE": pb.OPERATION_UPDATE,
    "DELETE": pb.OPERATION_DELETE,
    "CONNECT": pb.OPERATION_CONNECT,
}
INCLUDES: dict[Include, pb.Include] = {
    "ManagedFields": pb.INCLUDE_MANAGED_FIELDS,
    "SecretData": pb.INCLUDE_SECRET_DATA,
    "Namespace": pb.INCLUDE_NAMESPACE,
    "Parent": pb.INCLUDE_PARENT,
    "Cluster": pb.INCLUDE_CLUSTER,
}
OPERATION_NAMES = {number: name for name, number in OPERATIONS.items()}


class _Kind(TypedDict):
    group: str
    version: str
    kind: str


class _Resource(TypedDict):
    group: str
    version: str
    resource: str


class _User(TypedDict):
    username: str
    uid: str
    groups: list[str]
    extra: dict[str, list[str]]


def _kind(source: pb.GroupVersionKind) -> _Kind:
    return {"group": source.group, "version": source.version, "kind": source.kind}


def _resource(source: pb.GroupVersionResource) -> _Resource:
    return {"group": source.group, "version": source.version, "resource": source.resource}


def _user(source: pb.UserInfo) -> _User:
    extra = {key: list(value.values) for key, value in source.extra.items()}
    return {"username": source.username, "uid": source.uid, "groups": list(source.groups), "extra": extra}


@dataclass(kw_only=True)
class Request:
    """A Kubernetes AdmissionRequest. Handlers share it, and must not change it. A unit test can make its own.

    request_kind, request_resource, request_sub_resource: What the client sent, before the apiserver converted it.
    name: Empty when the apiserver has yet to generate it.
    dry_run: Nothing will be stored, and the handler must have no side effect.
    housekeeping: The update only removes finalizers or owner references. Allow it, unless you guard those very fields.
    old_object: The stored object, on UPDATE and DELETE.
    namespace_object: The metadata of the object's Namespace, with the include "Namespace".
    parent: The metadata of the object that a subresource belongs to, with the include "Parent".
    withheld: What the gateway took out of the objects.
    kubernetes_version: The cluster's version, such as "v1.34", or empty if that is not known.
    anonymous: The gateway means to reuse the answer, so the user, the options and an unread name or uid are left out.
    deadline: When the gateway stops waiting, by time.monotonic().
    """

    uid: str = ""
    operation: Operation = "CREATE"
    kind: _Kind = field(default_factory=lambda: _kind(pb.GroupVersionKind()))
    resource: _Resource = field(default_factory=lambda: _resource(pb.GroupVersionResource()))
    sub_resource: str = ""
    request_kind: _Kind = field(default_factory=lambda: _kind(pb.GroupVersionKind()))
    request_resource: _Resource = field(default_factory=lambda: _resource(pb.GroupVersionResource()))
    request_sub_resource: str = ""
    name: str = ""
    namespace: str = ""
    user_info: _User = field(default_factory=lambda: _user(pb.UserInfo()))
    dry_run: bool = False
    housekeeping: bool = False
    old_object: Object | None = None
    options: Object | None = None
    namespace_object: Object | None = None
    parent: Object | None = None
    withheld: tuple[Include, ...] = ()
    kubernetes_version: str = ""
    anonymous: bool = False
    deadline: float | None = None


def _optional(data: bytes) -> Object | None:
    return decode(data) if data else None


def new_request(source: pb.Request, deadline: float | None) -> Request:
    return Request(
        uid=source.uid,
        operation=OPERATION_NAMES[source.operation],
        kind=_kind(source.kind),
        resource=_resource(source.resource),
        sub_resource=source.sub_resource,
        request_kind=_kind(source.request_kind),
        request_resource=_resource(source.request_resource),
        request_sub_resource=source.request_sub_resource,
        name=source.name,
        namespace=source.namespace,
        user_info=_user(source.user_info),
        dry_run=source.dry_run,
        housekeeping=source.housekeeping,
        old_object=_optional(source.old_object),
        options=_optional(source.options),
        namespace_object=_optional(source.namespace_object),
        parent=_optional(source.parent),
        withheld=tuple(name for name, number in INCLUDES.items() if number in source.withheld),
        kubernetes_version=source.kubernetes_version,
        anonymous=source.anonymous,
        deadline=deadline,
    )
