"""Refuses a Pod with an image from outside one registry, and labels a new Pod that has no team."""

from dataclasses import dataclass
from functools import partial

import admitgate
from admitgate import Example, Handler, Match, Object, Request, Verdict


@dataclass
class Params:
    """The Backend's spec.params."""

    registry: str


def setup(params: Params) -> list[Handler]:
    # Without the slash, registry.example.com.example.org would pass.
    if not params.registry.endswith("/"):
        raise ValueError("params.registry: must end with a slash")
    # `admitgate contract` runs these examples, whatever the params are.
    pod = example_pod(params.registry + "web:1", {})
    labelled = example_pod(params.registry + "web:1", {"team": "unassigned"})
    examples = [
        Example("labels a Pod from the registry", pod, result=labelled),
        Example("leaves a labelled Pod alone", labelled, outcome="Allowed"),
    ]
    return [
        admitgate.mutator(Match("", "v1", "pods", examples=examples), add_team),
        # The gateway also shows this validator the Pod when kubectl debug adds a container.
        admitgate.validator(Match("", "v1", "pods"), partial(check_images, params)),
    ]


def example_pod(image: str, labels: dict[str, str]) -> Object:
    spec = {"containers": [{"name": "web", "image": image}]}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "labels": labels}, "spec": spec}


def add_team(request: Request, pod: Object) -> Verdict:
    metadata = pod.setdefault("metadata", {})
    metadata["labels"] = {"team": "unassigned", **(metadata.get("labels") or {})}
    return admitgate.allow()


def check_images(params: Params, request: Request, pod: Object) -> Verdict:
    # Or a Pod from before the rule could never be deleted.
    if request.housekeeping:
        return admitgate.allow()
    faults = {}
    for kind in ("initContainers", "containers", "ephemeralContainers"):
        for i, container in enumerate(pod.get("spec", {}).get(kind) or []):
            if not container.get("image", "").startswith(params.registry):
                faults[f"spec.{kind}[{i}].image"] = f"must come from {params.registry}"
    return admitgate.invalid(faults)


if __name__ == "__main__":
    admitgate.serve_with_params(Params, setup)
