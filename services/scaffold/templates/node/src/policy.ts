// Refuses a Pod with an image from outside one registry, and labels a new Pod that has no team.
import { allow, invalid, mutator, validator } from "@admitgate/sdk";
import type { Example, Handler, Manifest, Request, Verdict } from "@admitgate/sdk";

/** The fields of the Backend's spec.params, with their defaults. */
export const defaults = { registry: "" };

export function setup({ registry }: typeof defaults): Handler[] {
  // Without the slash, registry.example.com.example.org would pass.
  if (!registry.endsWith("/")) throw new Error("params.registry: must end with a slash");
  // `admitgate contract` runs these examples, whatever the params are.
  const labelled = examplePod(`${registry}web:1`, { team: "unassigned" });
  const examples: Example[] = [
    { name: "labels a Pod from the registry", manifest: examplePod(`${registry}web:1`, {}), result: labelled },
    { name: "leaves a labelled Pod alone", manifest: labelled, outcome: "Allowed" },
  ];
  return [
    mutator({ version: "v1", resources: ["pods"], examples }, addTeam),
    // The gateway also shows this validator the Pod when kubectl debug adds a container.
    validator({ version: "v1", resources: ["pods"] }, (request, pod) => checkImages(registry, request, pod)),
  ];
}

function examplePod(image: string, labels: Record<string, string>): Manifest {
  const spec = { containers: [{ name: "web", image }] };
  return { apiVersion: "v1", kind: "Pod", metadata: { name: "web", labels }, spec };
}

export function addTeam(_request: Request, pod: Manifest): Verdict {
  pod.metadata ??= {};
  pod.metadata.labels = { team: "unassigned", ...pod.metadata.labels };
  return allow();
}

export function checkImages(registry: string, request: Request, pod: Manifest): Verdict {
  // Or a Pod from before the rule could never be deleted.
  if (request.housekeeping) return allow();
  const faults: Record<string, string> = {};
  for (const kind of ["initContainers", "containers", "ephemeralContainers"]) {
    const containers: { image?: string }[] = pod.spec?.[kind] ?? [];
    for (const [i, { image }] of containers.entries()) {
      if (!image?.startsWith(registry)) faults[`spec.${kind}[${i}].image`] = `must come from ${registry}`;
    }
  }
  return invalid(faults);
}
