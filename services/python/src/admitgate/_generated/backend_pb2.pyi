from admitgate._generated import obligation_pb2 as _obligation_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Outcome(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OUTCOME_UNSPECIFIED: _ClassVar[Outcome]
    OUTCOME_ALLOWED: _ClassVar[Outcome]
    OUTCOME_PATCHED: _ClassVar[Outcome]
    OUTCOME_DENIED: _ClassVar[Outcome]

class Role(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ROLE_UNSPECIFIED: _ClassVar[Role]
    ROLE_MUTATOR: _ClassVar[Role]
    ROLE_VALIDATOR: _ClassVar[Role]

class Operation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    OPERATION_UNSPECIFIED: _ClassVar[Operation]
    OPERATION_CREATE: _ClassVar[Operation]
    OPERATION_UPDATE: _ClassVar[Operation]
    OPERATION_DELETE: _ClassVar[Operation]
    OPERATION_CONNECT: _ClassVar[Operation]

class Scope(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SCOPE_UNSPECIFIED: _ClassVar[Scope]
    SCOPE_CLUSTER: _ClassVar[Scope]
    SCOPE_NAMESPACED: _ClassVar[Scope]

class Include(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    INCLUDE_UNSPECIFIED: _ClassVar[Include]
    INCLUDE_MANAGED_FIELDS: _ClassVar[Include]
    INCLUDE_SECRET_DATA: _ClassVar[Include]
    INCLUDE_NAMESPACE: _ClassVar[Include]
    INCLUDE_PARENT: _ClassVar[Include]
    INCLUDE_CLUSTER: _ClassVar[Include]

class Severity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SEVERITY_UNSPECIFIED: _ClassVar[Severity]
    SEVERITY_INFO: _ClassVar[Severity]
    SEVERITY_WARNING: _ClassVar[Severity]
    SEVERITY_CRITICAL: _ClassVar[Severity]
OUTCOME_UNSPECIFIED: Outcome
OUTCOME_ALLOWED: Outcome
OUTCOME_PATCHED: Outcome
OUTCOME_DENIED: Outcome
ROLE_UNSPECIFIED: Role
ROLE_MUTATOR: Role
ROLE_VALIDATOR: Role
OPERATION_UNSPECIFIED: Operation
OPERATION_CREATE: Operation
OPERATION_UPDATE: Operation
OPERATION_DELETE: Operation
OPERATION_CONNECT: Operation
SCOPE_UNSPECIFIED: Scope
SCOPE_CLUSTER: Scope
SCOPE_NAMESPACED: Scope
INCLUDE_UNSPECIFIED: Include
INCLUDE_MANAGED_FIELDS: Include
INCLUDE_SECRET_DATA: Include
INCLUDE_NAMESPACE: Include
INCLUDE_PARENT: Include
INCLUDE_CLUSTER: Include
SEVERITY_UNSPECIFIED: Severity
SEVERITY_INFO: Severity
SEVERITY_WARNING: Severity
SEVERITY_CRITICAL: Severity

class DescribeRequest(_message.Message):
    __slots__ = ("params", "cluster_granted")
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_GRANTED_FIELD_NUMBER: _ClassVar[int]
    params: bytes
    cluster_granted: bool
    def __init__(self, params: _Optional[bytes] = ..., cluster_granted: _Optional[bool] = ...) -> None: ...

class DescribeResponse(_message.Message):
    __slots__ = ("roles", "rules", "include", "examples", "reads", "streaming", "problem", "shared_calls", "reuse_millis", "why_not_reusable", "validator_rules")
    ROLES_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    INCLUDE_FIELD_NUMBER: _ClassVar[int]
    EXAMPLES_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    STREAMING_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    SHARED_CALLS_FIELD_NUMBER: _ClassVar[int]
    REUSE_MILLIS_FIELD_NUMBER: _ClassVar[int]
    WHY_NOT_REUSABLE_FIELD_NUMBER: _ClassVar[int]
    VALIDATOR_RULES_FIELD_NUMBER: _ClassVar[int]
    roles: _containers.RepeatedScalarFieldContainer[Role]
    rules: _containers.RepeatedCompositeFieldContainer[Rule]
    include: _containers.RepeatedScalarFieldContainer[Include]
    examples: _containers.RepeatedCompositeFieldContainer[Example]
    reads: _containers.RepeatedScalarFieldContainer[str]
    streaming: bool
    problem: str
    shared_calls: bool
    reuse_millis: int
    why_not_reusable: str
    validator_rules: _containers.RepeatedCompositeFieldContainer[Rule]
    def __init__(self, roles: _Optional[_Iterable[_Union[Role, str]]] = ..., rules: _Optional[_Iterable[_Union[Rule, _Mapping]]] = ..., include: _Optional[_Iterable[_Union[Include, str]]] = ..., examples: _Optional[_Iterable[_Union[Example, _Mapping]]] = ..., reads: _Optional[_Iterable[str]] = ..., streaming: _Optional[bool] = ..., problem: _Optional[str] = ..., shared_calls: _Optional[bool] = ..., reuse_millis: _Optional[int] = ..., why_not_reusable: _Optional[str] = ..., validator_rules: _Optional[_Iterable[_Union[Rule, _Mapping]]] = ...) -> None: ...

class Example(_message.Message):
    __slots__ = ("name", "manifest", "old_manifest", "namespace_object", "parent", "outcome", "result", "code", "message")
    NAME_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    OLD_MANIFEST_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_OBJECT_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    name: str
    manifest: bytes
    old_manifest: bytes
    namespace_object: bytes
    parent: bytes
    outcome: Outcome
    result: bytes
    code: int
    message: str
    def __init__(self, name: _Optional[str] = ..., manifest: _Optional[bytes] = ..., old_manifest: _Optional[bytes] = ..., namespace_object: _Optional[bytes] = ..., parent: _Optional[bytes] = ..., outcome: _Optional[_Union[Outcome, str]] = ..., result: _Optional[bytes] = ..., code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class Rule(_message.Message):
    __slots__ = ("api_groups", "api_versions", "resources", "operations", "scope")
    API_GROUPS_FIELD_NUMBER: _ClassVar[int]
    API_VERSIONS_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    api_groups: _containers.RepeatedScalarFieldContainer[str]
    api_versions: _containers.RepeatedScalarFieldContainer[str]
    resources: _containers.RepeatedScalarFieldContainer[str]
    operations: _containers.RepeatedScalarFieldContainer[Operation]
    scope: Scope
    def __init__(self, api_groups: _Optional[_Iterable[str]] = ..., api_versions: _Optional[_Iterable[str]] = ..., resources: _Optional[_Iterable[str]] = ..., operations: _Optional[_Iterable[_Union[Operation, str]]] = ..., scope: _Optional[_Union[Scope, str]] = ...) -> None: ...

class ValidateRequest(_message.Message):
    __slots__ = ("request", "params")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    request: Request
    params: bytes
    def __init__(self, request: _Optional[_Union[Request, _Mapping]] = ..., params: _Optional[bytes] = ...) -> None: ...

class ValidateResponse(_message.Message):
    __slots__ = ("verdict",)
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    verdict: Verdict
    def __init__(self, verdict: _Optional[_Union[Verdict, _Mapping]] = ...) -> None: ...

class MutateRequest(_message.Message):
    __slots__ = ("request", "params")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    request: Request
    params: bytes
    def __init__(self, request: _Optional[_Union[Request, _Mapping]] = ..., params: _Optional[bytes] = ...) -> None: ...

class MutateResponse(_message.Message):
    __slots__ = ("verdict", "patch")
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    PATCH_FIELD_NUMBER: _ClassVar[int]
    verdict: Verdict
    patch: bytes
    def __init__(self, verdict: _Optional[_Union[Verdict, _Mapping]] = ..., patch: _Optional[bytes] = ...) -> None: ...

class StreamRequest(_message.Message):
    __slots__ = ("role", "request", "params", "timeout_micros", "metadata", "calls", "requests")
    class MetadataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ROLE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MICROS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    role: Role
    request: Request
    params: bytes
    timeout_micros: int
    metadata: _containers.ScalarMap[str, str]
    calls: _containers.RepeatedCompositeFieldContainer[SharedCall]
    requests: _containers.RepeatedCompositeFieldContainer[Request]
    def __init__(self, role: _Optional[_Union[Role, str]] = ..., request: _Optional[_Union[Request, _Mapping]] = ..., params: _Optional[bytes] = ..., timeout_micros: _Optional[int] = ..., metadata: _Optional[_Mapping[str, str]] = ..., calls: _Optional[_Iterable[_Union[SharedCall, _Mapping]]] = ..., requests: _Optional[_Iterable[_Union[Request, _Mapping]]] = ...) -> None: ...

class SharedCall(_message.Message):
    __slots__ = ("request", "params", "timeout_micros", "metadata")
    class MetadataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_MICROS_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    request: int
    params: bytes
    timeout_micros: int
    metadata: _containers.ScalarMap[str, str]
    def __init__(self, request: _Optional[int] = ..., params: _Optional[bytes] = ..., timeout_micros: _Optional[int] = ..., metadata: _Optional[_Mapping[str, str]] = ...) -> None: ...

class SharedAnswer(_message.Message):
    __slots__ = ("call", "uid", "verdict", "error")
    CALL_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    call: int
    uid: str
    verdict: Verdict
    error: CallError
    def __init__(self, call: _Optional[int] = ..., uid: _Optional[str] = ..., verdict: _Optional[_Union[Verdict, _Mapping]] = ..., error: _Optional[_Union[CallError, _Mapping]] = ...) -> None: ...

class StreamResponse(_message.Message):
    __slots__ = ("uid", "verdict", "patch", "error", "answers")
    UID_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    PATCH_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    uid: str
    verdict: Verdict
    patch: bytes
    error: CallError
    answers: _containers.RepeatedCompositeFieldContainer[SharedAnswer]
    def __init__(self, uid: _Optional[str] = ..., verdict: _Optional[_Union[Verdict, _Mapping]] = ..., patch: _Optional[bytes] = ..., error: _Optional[_Union[CallError, _Mapping]] = ..., answers: _Optional[_Iterable[_Union[SharedAnswer, _Mapping]]] = ...) -> None: ...

class CallError(_message.Message):
    __slots__ = ("code", "message", "failed_rules")
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FAILED_RULES_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    failed_rules: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, code: _Optional[int] = ..., message: _Optional[str] = ..., failed_rules: _Optional[_Iterable[str]] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("uid", "kind", "resource", "sub_resource", "request_kind", "request_resource", "request_sub_resource", "name", "namespace", "operation", "user_info", "object", "old_object", "dry_run", "options", "withheld", "namespace_object", "parent", "housekeeping", "view", "kubernetes_version", "cluster_granted", "anonymous")
    UID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    SUB_RESOURCE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_KIND_FIELD_NUMBER: _ClassVar[int]
    REQUEST_RESOURCE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_SUB_RESOURCE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    USER_INFO_FIELD_NUMBER: _ClassVar[int]
    OBJECT_FIELD_NUMBER: _ClassVar[int]
    OLD_OBJECT_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    WITHHELD_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_OBJECT_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    HOUSEKEEPING_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    KUBERNETES_VERSION_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_GRANTED_FIELD_NUMBER: _ClassVar[int]
    ANONYMOUS_FIELD_NUMBER: _ClassVar[int]
    uid: str
    kind: GroupVersionKind
    resource: GroupVersionResource
    sub_resource: str
    request_kind: GroupVersionKind
    request_resource: GroupVersionResource
    request_sub_resource: str
    name: str
    namespace: str
    operation: Operation
    user_info: UserInfo
    object: bytes
    old_object: bytes
    dry_run: bool
    options: bytes
    withheld: _containers.RepeatedScalarFieldContainer[Include]
    namespace_object: bytes
    parent: bytes
    housekeeping: bool
    view: _containers.RepeatedScalarFieldContainer[str]
    kubernetes_version: str
    cluster_granted: bool
    anonymous: bool
    def __init__(self, uid: _Optional[str] = ..., kind: _Optional[_Union[GroupVersionKind, _Mapping]] = ..., resource: _Optional[_Union[GroupVersionResource, _Mapping]] = ..., sub_resource: _Optional[str] = ..., request_kind: _Optional[_Union[GroupVersionKind, _Mapping]] = ..., request_resource: _Optional[_Union[GroupVersionResource, _Mapping]] = ..., request_sub_resource: _Optional[str] = ..., name: _Optional[str] = ..., namespace: _Optional[str] = ..., operation: _Optional[_Union[Operation, str]] = ..., user_info: _Optional[_Union[UserInfo, _Mapping]] = ..., object: _Optional[bytes] = ..., old_object: _Optional[bytes] = ..., dry_run: _Optional[bool] = ..., options: _Optional[bytes] = ..., withheld: _Optional[_Iterable[_Union[Include, str]]] = ..., namespace_object: _Optional[bytes] = ..., parent: _Optional[bytes] = ..., housekeeping: _Optional[bool] = ..., view: _Optional[_Iterable[str]] = ..., kubernetes_version: _Optional[str] = ..., cluster_granted: _Optional[bool] = ..., anonymous: _Optional[bool] = ...) -> None: ...

class GroupVersionKind(_message.Message):
    __slots__ = ("group", "version", "kind")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    group: str
    version: str
    kind: str
    def __init__(self, group: _Optional[str] = ..., version: _Optional[str] = ..., kind: _Optional[str] = ...) -> None: ...

class GroupVersionResource(_message.Message):
    __slots__ = ("group", "version", "resource")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    group: str
    version: str
    resource: str
    def __init__(self, group: _Optional[str] = ..., version: _Optional[str] = ..., resource: _Optional[str] = ...) -> None: ...

class UserInfo(_message.Message):
    __slots__ = ("username", "uid", "groups", "extra")
    class ExtraEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: ExtraValue
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[ExtraValue, _Mapping]] = ...) -> None: ...
    USERNAME_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    EXTRA_FIELD_NUMBER: _ClassVar[int]
    username: str
    uid: str
    groups: _containers.RepeatedScalarFieldContainer[str]
    extra: _containers.MessageMap[str, ExtraValue]
    def __init__(self, username: _Optional[str] = ..., uid: _Optional[str] = ..., groups: _Optional[_Iterable[str]] = ..., extra: _Optional[_Mapping[str, ExtraValue]] = ...) -> None: ...

class ExtraValue(_message.Message):
    __slots__ = ("values",)
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, values: _Optional[_Iterable[str]] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("allow", "deny", "warnings", "audit_annotations", "findings", "reads", "findings_complete", "failed_rules", "reusable")
    class AuditAnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ALLOW_FIELD_NUMBER: _ClassVar[int]
    DENY_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    AUDIT_ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    FINDINGS_COMPLETE_FIELD_NUMBER: _ClassVar[int]
    FAILED_RULES_FIELD_NUMBER: _ClassVar[int]
    REUSABLE_FIELD_NUMBER: _ClassVar[int]
    allow: Allow
    deny: Deny
    warnings: _containers.RepeatedScalarFieldContainer[str]
    audit_annotations: _containers.ScalarMap[str, str]
    findings: _containers.RepeatedCompositeFieldContainer[Finding]
    reads: _containers.RepeatedScalarFieldContainer[str]
    findings_complete: bool
    failed_rules: _containers.RepeatedScalarFieldContainer[str]
    reusable: bool
    def __init__(self, allow: _Optional[_Union[Allow, _Mapping]] = ..., deny: _Optional[_Union[Deny, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ..., audit_annotations: _Optional[_Mapping[str, str]] = ..., findings: _Optional[_Iterable[_Union[Finding, _Mapping]]] = ..., reads: _Optional[_Iterable[str]] = ..., findings_complete: _Optional[bool] = ..., failed_rules: _Optional[_Iterable[str]] = ..., reusable: _Optional[bool] = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("rule", "severity", "message", "field", "reads")
    RULE_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    rule: str
    severity: Severity
    message: str
    field: str
    reads: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, rule: _Optional[str] = ..., severity: _Optional[_Union[Severity, str]] = ..., message: _Optional[str] = ..., field: _Optional[str] = ..., reads: _Optional[_Iterable[str]] = ...) -> None: ...

class Allow(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Deny(_message.Message):
    __slots__ = ("message", "code", "reason", "details")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    DETAILS_FIELD_NUMBER: _ClassVar[int]
    message: str
    code: int
    reason: str
    details: StatusDetails
    def __init__(self, message: _Optional[str] = ..., code: _Optional[int] = ..., reason: _Optional[str] = ..., details: _Optional[_Union[StatusDetails, _Mapping]] = ...) -> None: ...

class StatusDetails(_message.Message):
    __slots__ = ("name", "group", "kind", "uid", "causes", "retry_after_seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    CAUSES_FIELD_NUMBER: _ClassVar[int]
    RETRY_AFTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    group: str
    kind: str
    uid: str
    causes: _containers.RepeatedCompositeFieldContainer[StatusCause]
    retry_after_seconds: int
    def __init__(self, name: _Optional[str] = ..., group: _Optional[str] = ..., kind: _Optional[str] = ..., uid: _Optional[str] = ..., causes: _Optional[_Iterable[_Union[StatusCause, _Mapping]]] = ..., retry_after_seconds: _Optional[int] = ...) -> None: ...

class StatusCause(_message.Message):
    __slots__ = ("reason", "message", "field")
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FIELD_FIELD_NUMBER: _ClassVar[int]
    reason: str
    message: str
    field: str
    def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ..., field: _Optional[str] = ...) -> None: ...
