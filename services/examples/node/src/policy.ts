// Gives a new Pod the labels that it lacks. Change this file to make the backend yours.
import { type Policy, serve } from "./backend";
import { isObject, type JsonObject, stringify } from "./json";

function defaultLabels({ labels = { "example.com/tier": "standard" }, ...unknown }: JsonObject): Policy {
  if (Object.keys(unknown).length > 0) throw new Error(`unknown field ${JSON.stringify(Object.keys(unknown)[0])}`);
  if (!isObject(labels) || Object.keys(labels).length === 0 || Object.values(labels).some((v) => typeof v !== "string")) {
    throw new Error("labels must be a map of strings, and not empty");
  }
  return {
    describe: () => ({
      roles: ["ROLE_MUTATOR"],
      // CREATE only: most of a Pod is immutable.
      rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["pods"], operations: ["OPERATION_CREATE"] }],
      examples: [
        { name: "adds the labels", manifest: pod({}), result: pod({ labels }) },
        { name: "leaves a labelled Pod alone", manifest: pod({ labels }), outcome: "OUTCOME_ALLOWED" },
      ],
    }),
    mutate({ metadata }) {
      if (isObject(metadata)) metadata.labels = { ...labels, ...(isObject(metadata.labels) && metadata.labels) };
      return { allow: {} };
    },
  };
}

function pod(metadata: JsonObject): Buffer {
  return Buffer.from(stringify({ apiVersion: "v1", kind: "Pod", metadata: { name: "web", ...metadata } }));
}

serve(defaultLabels);
