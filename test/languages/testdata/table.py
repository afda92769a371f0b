"""The Python twin of table/main.go."""

import asyncio
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Literal, cast

import admitgate
from admitgate import Example, Finding, Handler, Match, Object, Request, RuleError, Verdict, allow, deny, invalid

FINDING = Finding("seen", "was seen", severity="Critical", field="spec.a", reads=["/spec/a"])


def echo(request: Request, document: Object) -> Verdict:
    user = request.user_info
    objects = [document, request.old_object, request.options, request.namespace_object, request.parent]
    facts = [
        *(request.uid, request.operation, request.kind["kind"], request.resource["resource"], request.sub_resource),
        *(request.request_kind["kind"], request.request_resource["resource"], request.request_sub_resource),
        *(request.namespace, request.name, user["username"], user["uid"], user["groups"], user["extra"]),
        *(request.dry_run, request.housekeeping, len(request.withheld), request.kubernetes_version, objects),
    ]
    return allow().with_warning(json.dumps(facts, separators=(",", ":")))


def wait(request: Request, document: Object) -> Verdict:
    print(json.dumps({"msg": "waiting"}), file=sys.stderr, flush=True)
    while not os.path.exists(document["file"]):
        time.sleep(0.01)
    return allow()


async def wait_async(request: Request, document: Object) -> Verdict:
    print(json.dumps({"msg": "waiting"}), file=sys.stderr, flush=True)
    while not os.path.exists(document["file"]):
        await asyncio.sleep(0.01)
    return allow()


def step(name: str, request: Request, document: Object) -> Verdict:
    spec = document.get("spec", {})
    match name:
        case "deny":
            return deny("no")
        case "deny-429":
            return deny("later", code=429, reason="TooManyRequests")
        case "deny-7":
            return deny("no", code=7)
        case "deny-bad-text":
            return deny("a\ud800b")
        case "invalid":
            return invalid({"spec.a": "is wrong", "spec.b": "is worse"})
        case "no-faults":
            return invalid({})
        case "notes":
            return allow().with_warning("careful").with_audit_annotation("key", "value").with_findings(FINDING)
        case "complete":
            return deny("no").with_findings(FINDING, complete=True)
        case "complete-without-findings":
            return deny("no").with_findings(complete=True)
        case "rule-error":
            raise RuleError("lookup", "it is down")
        case "crash":
            raise ValueError(json.dumps(document))
        case "no-verdict":
            return cast(Verdict, None)
        case "echo":
            return echo(request, document)
        case "anonymous":
            return allow().with_warning(json.dumps(request.anonymous))
        case "edit-request":
            spec.clear()
            request.resource["resource"] = "edited"
            request.user_info["groups"].clear()
            request.user_info["extra"]["key"].clear()
        case "side-effect":
            os.write(2, json.dumps({"msg": "side effect", "uid": request.uid}).encode() + b"\n")
        case "cancel":
            raise asyncio.CancelledError
        case "count":
            spec["a/~"] = len(spec)
        case "remove":
            del spec["a"]
        case "increment":
            spec["n"] += 1
        case "retag":
            spec["list"][0]["image"] = "new"
        case "append":
            spec["list"] = [*spec["list"], {"image": "new"}]
        case "prepend":
            spec["list"].insert(0, {"image": "new"})
        case "swap":
            spec["list"].reverse()
        case "pop":
            spec["list"].pop()
        case "nest":
            spec.setdefault("outer", {})["inner"] = True
        case "become-old":
            document["spec"] = (request.old_object or {})["spec"]
    return allow()


def function(steps: list[str]) -> Callable[[Request, Object], Verdict | Awaitable[Verdict]]:
    def run(request: Request, document: Object) -> Verdict:
        return [step(name, request, document) for name in steps][-1]

    if steps == ["wait-async"]:
        return wait_async
    return wait if steps == ["wait"] else run


@dataclass
class Script:
    do: list[str]
    mutator: bool = False
    resources: list[str] = field(default_factory=list)
    operations: list[Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    namespaced: bool = False
    extras: bool = False
    cluster: bool = False
    veto: str = ""


@dataclass
class Params:
    handlers: list[Script] = field(default_factory=list)


def handler(script: Script) -> Handler:
    options: dict[str, Any] = {"operations": script.operations, "reads": script.reads}
    if script.namespaced:
        options["scope"] = "Namespaced"
    if script.cluster:
        options["include"] = ["Cluster"]
    if script.extras:
        options["include"] = ["Parent", "Namespace"]
        options["examples"] = [Example("one", {"a": 1}, old_manifest={"a": 2}, outcome="Denied")]
    match = Match("", "v1", *script.resources, undeclared=not script.resources, **options)
    role = admitgate.mutator if script.mutator else admitgate.validator
    return role(match, function(script.do)).not_reusable(script.veto)


def ready() -> bool:
    return "READY_FILE" not in os.environ or os.path.exists(os.environ["READY_FILE"])


period = timedelta(minutes=1 if "REUSE_ANSWERS" in os.environ else 0)
admitgate.serve_with_params(Params, lambda params: map(handler, params.handlers), ready=ready, reuse_answers=period)
