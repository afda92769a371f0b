"""Refuses a new Namespace whose name lacks a prefix. Change this file to make the backend yours."""

import json

import backend
from admitgate.backend.v1 import backend_pb2 as pb


class NamespaceNames:
    def __init__(self, params: backend.Object) -> None:
        if unknown := sorted(params.keys() - {"prefix"}):
            raise ValueError(f"unknown field {unknown[0]!r}")
        self.prefix = params.get("prefix", "team-")
        if not isinstance(self.prefix, str) or not self.prefix:
            raise ValueError("prefix must be a string, and not empty")

    def describe(self) -> pb.DescribeResponse:
        rule = pb.Rule(api_groups=[""], api_versions=["v1"], resources=["namespaces"], operations=[pb.OPERATION_CREATE])
        examples = [
            pb.Example(name="allows the prefix", manifest=namespace(self.prefix + "shop"), outcome=pb.OUTCOME_ALLOWED),
            pb.Example(name="refuses half", manifest=namespace(self.prefix[:-1]), outcome=pb.OUTCOME_DENIED, code=422),
        ]
        return pb.DescribeResponse(roles=[pb.ROLE_VALIDATOR], rules=[rule], examples=examples)

    def validate(self, request: pb.Request) -> pb.Verdict:
        # An operator can pin wider rules than describe() gives.
        if request.resource.resource != "namespaces" or request.operation != pb.OPERATION_CREATE:
            return backend.allow()
        metadata = backend.decode(request.object).get("metadata", {})
        name = metadata.get("name") or metadata.get("generateName", "")
        if name.startswith(self.prefix):
            return backend.allow()
        return backend.invalid(request, "metadata.name", f"must start with {self.prefix}")


def namespace(name: str) -> bytes:
    return json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}).encode()


if __name__ == "__main__":
    backend.serve(NamespaceNames)
