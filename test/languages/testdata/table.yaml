# The cases of TestEachSDKGivesTheSameReplies. table_test.go has the fields and their defaults.

# Descriptions
- name: default operations
  handlers: [{do: [allow], resources: [pods, pods/exec]}, {do: [allow], mutator: true, resources: [pods]}, {do: [deny], resources: [pods]}]
  description:
    sharedCalls: true
    reuseMillis: 60000
    roles: [ROLE_MUTATOR, ROLE_VALIDATOR]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [OPERATION_CREATE, OPERATION_UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/exec], operations: [OPERATION_CONNECT]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [OPERATION_CREATE]}
    validatorRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [OPERATION_CREATE, OPERATION_UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods/exec], operations: [OPERATION_CONNECT]}
- name: scope, includes, examples and reads
  handlers: [{do: [allow], resources: [pods], operations: [DELETE], namespaced: true, extras: true, reads: [/spec/b, /spec/a, /spec/b]}]
  description:
    sharedCalls: true
    reuseMillis: 60000
    roles: [ROLE_VALIDATOR]
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [OPERATION_DELETE], scope: SCOPE_NAMESPACED}]
    include: [INCLUDE_NAMESPACE, INCLUDE_PARENT]
    examples: [{name: one, manifest: eyJhIjoxfQ==, oldManifest: eyJhIjoyfQ==, outcome: OUTCOME_DENIED}]
    reads: [/spec/a, /spec/b]
- name: a handler without reads may read anything
  handlers: [{do: [allow], resources: [pods], reads: [/spec/a]}, {do: [allow], resources: [pods]}]
  description:
    sharedCalls: true
    reuseMillis: 60000
    roles: [ROLE_VALIDATOR]
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [OPERATION_CREATE, OPERATION_UPDATE]}]
    reads: ["", /spec/a]

# Reuse. The backend declares it for a minute.
- name: one handler takes the promise back
  handlers: [{do: [allow], resources: [pods], operations: [CREATE]}, {do: [allow], resources: [pods], operations: [CREATE], veto: it reads the user}]
  description:
    sharedCalls: true
    whyNotReusable: it reads the user
    roles: [ROLE_VALIDATOR]
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [OPERATION_CREATE]}]
- name: reading the cluster takes it back, but is no objection
  handlers: [{do: [allow], resources: [pods], operations: [CREATE], cluster: true}]
  description:
    sharedCalls: true
    roles: [ROLE_VALIDATOR]
    rules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [OPERATION_CREATE]}]
    include: [INCLUDE_CLUSTER]
- {name: a full request is not confirmed, validator: [anonymous], verdict: {allow: {}, warnings: ["false"]}}
- {name: an anonymous request is confirmed, validator: [anonymous], request: {anonymous: true}, verdict: {allow: {}, warnings: ["true"], reusable: true}}
- {name: a mutator confirms too, mutator: [remove], spec: {a: 1}, request: {anonymous: true}, verdict: {allow: {}, reusable: true}, result: {}}
- {name: not without the promise, handlers: [{do: [allow], resources: [pods], cluster: true}], request: {anonymous: true, clusterGranted: true}, verdict: {allow: {}}}
- {name: an objection fails an anonymous request, handlers: [{do: [allow], resources: [pods], veto: it reads the user}], request: {anonymous: true}, error: FailedPrecondition, says: it reads the user}
- {name: a mutator's objection does too, handlers: [{do: [allow], mutator: true, resources: [pods], veto: it reads the user}], mutate: true, request: {anonymous: true}, error: FailedPrecondition, says: it reads the user}

# Params
- {name: no handler, handlers: [], error: InvalidArgument, says: no handler names a resource}
- {name: an unknown param, params: '{"handler": []}', error: InvalidArgument, says: 'unknown field "handler"'}
- {name: a param of the wrong type, params: '{"handlers": "a"}', error: InvalidArgument, says: handlers}
- {name: params that are not JSON, params: '{', error: InvalidArgument, says: params}
- {name: a kind for a resource, handlers: [{do: [allow], resources: [Pod]}], error: InvalidArgument, says: lower-case plural}
- {name: a read that is no pointer, validator: [allow], reads: [spec.a], error: InvalidArgument, says: spec.a}

# Matching
- {name: an undeclared resource, validator: [allow], request: {resource: {version: v1, resource: secrets}}, error: FailedPrecondition, says: 'CREATE of "v1/secrets"'}
- {name: an undeclared subresource, validator: [allow], request: {subResource: status}, error: FailedPrecondition, says: v1/pods/status}
- {name: an undeclared role, validator: [allow], mutate: true, error: Unimplemented, says: no mutator}
- {name: a call without the grant, handlers: [{do: [allow], resources: [pods], cluster: true}], error: FailedPrecondition, says: lacks the grant}
- {name: a call with the grant, handlers: [{do: [allow], resources: [pods], cluster: true}], request: {clusterGranted: true}, verdict: {allow: {}}}
- name: the wrong scope
  handlers: [{do: [allow], resources: ["*"], namespaced: true}]
  request: {resource: {version: v1, resource: namespaces}}
  error: FailedPrecondition
- name: a handler for the undeclared
  handlers: [{do: [allow], resources: [secrets]}, {do: [deny]}]
  verdict: &denied {deny: {message: "no", code: 403, reason: Forbidden}}
- {name: it gets nothing declared, handlers: [{do: [allow], resources: ["*/*"]}, {do: [deny]}], verdict: &allowed {allow: {}}}
- name: only the other role wants it
  handlers: [{do: [deny], resources: [secrets]}, {do: [deny], mutator: true, resources: [pods]}]
  verdict: *allowed
- name: each field of the request
  handlers: [{do: [echo], resources: [pods/*]}]
  object: {a: 1}
  oldObject: {a: 2}
  request:
    uid: u
    operation: OPERATION_UPDATE
    subResource: status
    requestKind: {kind: Old}
    requestResource: {resource: olds}
    requestSubResource: state
    userInfo: {username: user, uid: id, groups: [group], extra: {key: {values: [value]}}}
    dryRun: true
    housekeeping: true
    kubernetesVersion: v1.34
    withheld: [INCLUDE_SECRET_DATA]
    options: eyJhIjozfQ==
    namespaceObject: eyJhIjo0fQ==
    parent: eyJhIjo1fQ==
  verdict:
    allow: {}
    warnings: ['["u","UPDATE","Pod","pods","status","Old","olds","state","shop","web","user","id",["group"],{"key":["value"]},true,true,1,"v1.34",[{"a":1},{"a":2},{"a":3},{"a":4},{"a":5}]]']

# Verdicts
- {name: no faults, validator: [no-faults], verdict: *allowed}
- {name: a code and a reason, validator: [deny-429], verdict: {deny: {message: later, code: 429, reason: TooManyRequests}}}
- {name: a code out of range, validator: [deny-7], verdict: *denied}
- {name: text that is not Unicode, validator: [deny-bad-text], verdict: {deny: {message: "a\uFFFDb", code: 403, reason: Forbidden}}}
- name: faults
  validator: [invalid]
  verdict:
    deny:
      {message: "spec.a: is wrong; spec.b: is worse", code: 422, reason: Invalid, details: {name: web, kind: Pod, causes: [
        &a {reason: FieldValueInvalid, field: spec.a, message: is wrong}, &b {reason: FieldValueInvalid, field: spec.b, message: is worse}]}}
- name: two denials
  validator: [deny-429, invalid]
  verdict: {deny: {message: "later; spec.a: is wrong; spec.b: is worse", code: 403, reason: Forbidden, details: {name: web, kind: Pod, causes: [{message: later}, *a, *b]}}}
- name: notes
  validator: [notes, allow]
  verdict:
    allow: {}
    warnings: [careful]
    auditAnnotations: {key: value}
    findings: &findings [{rule: seen, message: was seen, severity: SEVERITY_CRITICAL, field: spec.a, reads: [/spec/a]}]
- {name: complete findings, validator: [complete, allow], verdict: {<<: *denied, findings: *findings, findingsComplete: true}}
- {name: complete needs a finding, validator: [complete-without-findings], verdict: *denied}
- {name: another denial is not complete, validator: [complete, deny], verdict: {deny: {message: "no; no", code: 403, reason: Forbidden}, findings: *findings}}

# Failures
- {name: a failed rule, validator: [rule-error, allow], error: Unknown, says: it is down, failedRules: [lookup]}
- {name: a denial outlasts a failure, validator: [rule-error, complete], verdict: {<<: *denied, findings: *findings, failedRules: [lookup]}}
- {name: a crash, validator: [crash], object: {data: not-for-the-log}, error: Unknown, says: log has the stack}
- {name: no verdict, validator: [no-verdict], error: Unknown, says: verdict}
- {name: a mutator without a verdict, mutator: [count no-verdict], error: Unknown, says: verdict}
- {name: no object, validator: [allow], object: null, error: Unknown, says: no object}

# Edits
- {name: no edit, mutator: [allow], spec: {f: 1.5e300, t: true}, verdict: *allowed}
- {name: a removal, mutator: [remove], spec: {a: 1, b: null}, verdict: *allowed, result: {b: null}}
- {name: each mutator sees the last one's edit, mutator: [remove, count], spec: {a: 1, b: 2}, verdict: *allowed, result: {b: 2, a/~: 1}}
- name: large integers
  mutator: [increment]
  spec: {"n": 9007199254740992, m: -9223372036854775807}
  verdict: *allowed
  result: {"n": 9007199254740993, m: -9223372036854775807}
- {name: no patch beside a denial, mutator: [count, count deny], verdict: *denied}
- name: no patch on DELETE
  handlers: [{do: [count], mutator: true, resources: [pods], operations: [DELETE]}]
  mutate: true
  request: {operation: OPERATION_DELETE}
  object: null
  oldObject: {spec: {}}
  verdict: *allowed
- name: a DELETE without an object
  handlers: [{do: [deny], resources: [pods], operations: [DELETE]}]
  request: {operation: OPERATION_DELETE}
  object: null
  verdict: *denied

# Views
- {name: a view is confirmed, validator: [deny], reads: [/spec/a], view: [/spec/a], verdict: {<<: *denied, reads: [/spec/a]}}
- {name: a wider view, validator: [allow], reads: [/spec/list/0/image, /metadata/name], view: [/spec/list/*/image], verdict: {allow: {}, reads: [/metadata/name, /spec/list/0/image]}}
- {name: a view that is too narrow, validator: [crash], reads: &images [/spec/list/*/image], view: [/spec/list/0/image], verdict: {reads: *images}}
- {name: a view of a part, validator: [crash], reads: [/spec], view: [/spec/a], verdict: {reads: [/spec]}}
- {name: the whole object needs no confirmation, validator: [allow], reads: [/spec/a], verdict: *allowed}
- name: an edit in a view
  <<: &view {reads: *images, view: *images, spec: {list: [&x {image: x, name: one}, &z {image: z, name: two}]}}
  mutator: [retag]
  verdict: &confirmed {allow: {}, reads: *images}
  result: {list: [{image: new, name: one}, *z]}
- {name: an append to a view, <<: *view, mutator: [append], verdict: *confirmed, result: {list: [*x, *z, {image: new}]}}
- {name: an insertion into a view, <<: *view, mutator: [prepend], verdict: &whole {reads: [""]}}
- {name: a new order of a view, <<: *view, mutator: [swap], verdict: *whole}
- {name: a new order and then an edit, <<: *view, mutator: [swap, retag], verdict: *whole}
- {name: a removal from a view, <<: *view, mutator: [pop], verdict: *whole}
- {name: an edit outside the view, <<: *view, mutator: [count], verdict: *whole}
- name: a missing parent in a view
  mutator: [nest]
  reads: &inner [/spec/outer/inner]
  view: *inner
  spec: {a: 1}
  verdict: {allow: {}, reads: *inner}
  result: {a: 1, outer: {inner: true}}
- name: an insertion into a list that is read whole
  mutator: [prepend]
  reads: &list [/spec/list]
  view: *list
  spec: {list: [*x, *z]}
  verdict: {allow: {}, reads: *list}
  result: {list: [{image: new}, *x, *z]}
