// Handlers, and the requests that they want.
import * as pb from "./generated/admitgate/backend/v1/backend.js";
import { stringify } from "./json.js";
import { type Include, includes, type Operation, operations, type Request } from "./request.js";
import type { Verdict } from "./verdict.js";

/** A Kubernetes object, as JSON.parse gives it, but an integer beyond 2^53 is a bigint. */
export type Manifest = Record<string, any>;

/** A request, and what the whole backend makes of it. The contract tests run it. */
export interface Example {
  name: string;
  /** An object to create, or a whole AdmissionReview. */
  manifest?: Manifest;
  /** Makes the request an UPDATE, or a DELETE if there is no manifest. */
  oldManifest?: Manifest;
  namespaceObject?: Manifest;
  parent?: Manifest;
  /** Required, unless there is a result. */
  outcome?: "Allowed" | "Patched" | "Denied";
  /** The whole object after the patch. */
  result?: Manifest;
}

/** Which requests a handler wants, as in a webhook's rule, and what it needs in them. */
export interface Match {
  /** The default is "", the core group. "*" is any, here and in the next two. */
  group?: string;
  version?: string;
  /** Plural names. A subresource is written "pods/exec". */
  resources?: readonly string[];
  /** By default CREATE and UPDATE; CREATE alone for a mutator of Pods; CONNECT for exec and its like. */
  operations?: readonly Operation[];
  scope?: "*" | "Cluster" | "Namespaced";
  /** The AdmissionBackend must grant "SecretData" and "Cluster". */
  include?: readonly Include[];
  /**
   * All that the handler looks at or writes, as JSON Pointers with * for any one segment. Once every handler declares
   * them, the gateway sends only those parts, and any other field can look absent. An edit that replaces a part
   * which the handler did not see whole, as `pod.spec = { ...pod.spec }` does, costs a second call with the
   * whole object.
   */
  reads?: readonly string[];
  /** Requests that `admitgate contract` runs. */
  examples?: readonly Example[];
  /** Also matches the requests that no rule covers, which otherwise fail. */
  undeclared?: boolean;
}

type Handle<T> = (request: Request, object: T) => Verdict | Promise<Verdict>;

const name = String.raw`(\*|[a-z0-9.-]+)`;
const fields = ["group", "version", "resources", "operations", "scope", "include", "reads", "examples", "undeclared"];
const scopes = new Map([
  ["*", pb.Scope.UNSPECIFIED],
  ["Cluster", pb.Scope.CLUSTER],
  ["Namespaced", pb.Scope.NAMESPACED],
]);
const outcomes = new Map([
  ["Allowed", pb.Outcome.ALLOWED],
  ["Patched", pb.Outcome.PATCHED],
  ["Denied", pb.Outcome.DENIED],
]);

/** A function with the requests that it wants. validator and mutator make one. */
export class Handler {
  /** @internal */
  readonly role: pb.Role;
  /** @internal */
  readonly rules: pb.Rule[];
  /** @internal */
  readonly include: pb.Include[];
  /** @internal */
  readonly examples: pb.Example[];
  /** @internal */
  readonly reads: readonly string[];
  /** @internal */
  readonly undeclared: boolean;
  /** @internal */
  readonly whyNotReusable: string;
  readonly #match: Match;
  readonly #handle: Handle<never>;

  /** @internal */
  constructor(role: pb.Role, match: Match, handle: Handle<never>, whyNotReusable = "") {
    check(match);
    const { group = "", version = "", resources = [], scope = "*" } = match;
    const named = (match.operations ?? []).map((operation) => lookUp("operations", operations, operation));
    this.role = role;
    // One rule each: the apiserver refuses a rule whose resources overlap.
    this.rules = resources.map((resource) => ({
      apiGroups: [group],
      apiVersions: [version],
      resources: [resource],
      operations: named.length > 0 ? named : defaultOperations(role, group, resource),
      scope: lookUp("scope", scopes, scope),
    }));
    this.include = (match.include ?? []).map((content) => lookUp("include", includes, content));
    this.examples = (match.examples ?? []).map(describeExample);
    this.reads = match.reads ?? [];
    this.undeclared = match.undeclared ?? false;
    this.whyNotReusable = whyNotReusable;
    this.#match = { ...match };
    this.#handle = handle;
  }

  /**
   * Returns a handler that takes back the promise of reuseAnswersMs for the params that gave it. The operator is shown
   * the reason, such as "it reads the user". An empty reason changes nothing.
   * It overrides spec.reuseAnswers too: no handler of these params is given an anonymous request.
   */
  notReusable(reason: string): Handler {
    return new Handler(this.role, this.#match, this.#handle, reason);
  }

  /** @internal */
  handle(request: Request, object: Manifest): Verdict | Promise<Verdict> {
    return this.#handle(request, object as never);
  }

  /** @internal Tells whether a rule covers the request, as kube-apiserver would. */
  covers(request: pb.Request): boolean {
    const { group, version, resource } = request.resource ?? pb.GroupVersionResource.create();
    const isNamespace = group === "" && version === "v1" && resource === "namespaces";
    const scope = request.namespace && !isNamespace ? pb.Scope.NAMESPACED : pb.Scope.CLUSTER;
    const fits = (pattern: string, value: string): boolean => pattern === "*" || pattern === value;
    return this.rules.some((rule) => {
      const [main, sub = ""] = rule.resources[0].split("/");
      return (
        rule.operations.includes(request.operation) &&
        fits(rule.apiGroups[0], group) &&
        fits(rule.apiVersions[0], version) &&
        fits(main, resource) &&
        fits(sub, request.subResource) &&
        (rule.scope === pb.Scope.UNSPECIFIED || rule.scope === scope)
      );
    });
  }
}

/**
 * Judges objects, after every mutator has run. On DELETE the object is the stored one, or empty, and on CONNECT it
 * holds the options. Nothing checks T at run time. To wait for outside data, make the function async.
 */
export function validator<T = Manifest>(match: Match, validate: Handle<T>): Handler {
  return new Handler(pb.Role.VALIDATOR, match, validate);
}

/** Edits an object in place, where undefined removes a field. Edits are dropped on DELETE and beside a denial. */
export function mutator<T = Manifest>(match: Match, mutate: Handle<T>): Handler {
  return new Handler(pb.Role.MUTATOR, match, mutate);
}

/** Refuses a match with a part that could never match, since the backend would be bypassed without a sign. */
function check(match: Match): void {
  const { group = "", version = "", resources = [] } = match;
  const is = (pattern: string, value: string): boolean => new RegExp(`^${pattern}$`).test(value);
  for (const field of Object.keys(match)) {
    if (!fields.includes(field)) throw new Error(`a match has no field "${field}"`);
  }
  if (!Array.isArray(resources) || (resources.length === 0 && !match.undeclared)) {
    throw new Error('a match needs a list of resources, such as { version: "v1", resources: ["pods"] }');
  }
  if (group === "core" || !is(`${name}?`, group)) {
    throw new Error(`"${group}" is not a group, such as apps, or "" for the core group`);
  }
  if (resources.length > 0 && !is(name, version)) throw new Error(`"${version}" is not a version, such as v1`);
  for (const resource of resources) {
    if (!is(`${name}(/${name})?`, resource)) {
      throw new Error(`"${resource}" is not a lower-case plural, such as pods or pods/exec`);
    }
  }
}

function defaultOperations(role: pb.Role, group: string, pattern: string): pb.Operation[] {
  const [resource, sub = ""] = pattern.split("/");
  const core = group === "" || group === "*";
  if (core && ["exec", "attach", "portforward", "proxy"].includes(sub)) return [pb.Operation.CONNECT];
  // Most of a Pod is immutable.
  if (core && role === pb.Role.MUTATOR && resource === "pods" && ["", "*"].includes(sub)) return [pb.Operation.CREATE];
  return [pb.Operation.CREATE, pb.Operation.UPDATE];
}

function lookUp<K, V>(what: string, table: Map<K, V>, key: K): V {
  const value = table.get(key);
  if (value === undefined) throw new Error(`${what}: "${key}" is not one of ${[...table.keys()].join(", ")}`);
  return value;
}

function describeExample(example: Example): pb.Example {
  const optional = (value?: Manifest): Buffer | undefined => value && Buffer.from(stringify(value));
  return pb.Example.create({
    name: example.name,
    manifest: optional(example.manifest),
    oldManifest: optional(example.oldManifest),
    namespaceObject: optional(example.namespaceObject),
    parent: optional(example.parent),
    outcome: example.outcome && lookUp("outcome", outcomes, example.outcome),
    result: optional(example.result),
  });
}
