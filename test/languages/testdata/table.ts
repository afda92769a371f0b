// The Node twin of table/main.go.
import { existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import * as sdk from "@admitgate/sdk";
import { allow, deny, invalid, type Manifest, type Request, type Verdict } from "@admitgate/sdk";

const finding: sdk.Finding = {
  rule: "seen",
  message: "was seen",
  severity: "Critical",
  field: "spec.a",
  reads: ["/spec/a"],
};

function echo(request: Request, document: Manifest): Verdict {
  const user = request.userInfo;
  const objects = [document, request.oldObject, request.options, request.namespaceObject, request.parent];
  const facts = [
    [request.uid, request.operation, request.kind.kind, request.resource.resource, request.subResource],
    [request.requestKind.kind, request.requestResource.resource, request.requestSubResource],
    [request.namespace, request.name, user.username, user.uid, user.groups, user.extra],
    [request.dryRun, request.housekeeping, request.withheld.length, request.kubernetesVersion, objects],
  ];
  return allow().withWarning(JSON.stringify(facts.flat()));
}

async function step(name: string, request: Request, document: Manifest): Promise<Verdict> {
  const { spec } = document;
  switch (name) {
    case "deny":
      return deny("no");
    case "deny-429":
      return deny("later", { code: 429, reason: "TooManyRequests" });
    case "deny-7":
      return deny("no", { code: 7 });
    case "deny-bad-text":
      return deny("a\ud800b");
    case "invalid":
      return invalid({ "spec.a": "is wrong", "spec.b": "is worse" });
    case "no-faults":
      return invalid({});
    case "notes":
      return allow().withWarning("careful").withAuditAnnotation("key", "value").withFindings([finding]);
    case "complete":
      return deny("no").withFindings([finding], { complete: true });
    case "complete-without-findings":
      return deny("no").withFindings([], { complete: true });
    case "rule-error":
      throw new sdk.RuleError("lookup", "it is down");
    case "crash":
      throw new Error(JSON.stringify(document));
    case "no-verdict":
      return undefined as never;
    case "echo":
      return echo(request, document);
    case "anonymous":
      return allow().withWarning(`${request.anonymous}`);
    case "edit-request":
      spec.edited = true;
      request.resource.resource = "edited";
      request.userInfo.groups.pop();
      request.userInfo.extra.key.pop();
      break;
    case "wait":
    case "wait-async":
      console.error(JSON.stringify({ msg: "waiting" }));
      while (!existsSync(document.file)) await setTimeout(10, undefined, { signal: request.signal });
      break;
    case "block": // Only Node has this step. It holds the event loop, as a long computation does.
      while (!existsSync(document.file)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      break;
    case "side-effect":
      console.error(JSON.stringify({ msg: "side effect", uid: request.uid }));
      break;
    case "cancel":
      throw AbortSignal.abort().reason;
    case "count":
      spec["a/~"] = Object.keys(spec).length;
      break;
    case "remove":
      spec.a = undefined;
      break;
    case "increment":
      spec.n++;
      break;
    case "retag":
      spec.list[0].image = "new";
      break;
    case "append":
      spec.list = [...spec.list, { image: "new" }];
      break;
    case "prepend":
      spec.list.unshift({ image: "new" });
      break;
    case "swap":
      spec.list.reverse();
      break;
    case "pop":
      spec.list.pop();
      break;
    case "nest":
      (spec.outer ??= {}).inner = true;
      break;
    case "become-old":
      document.spec = request.oldObject?.spec;
  }
  return allow();
}

interface Script extends Pick<sdk.Match, "resources" | "operations" | "reads"> {
  do: string[];
  mutator?: boolean;
  namespaced?: boolean;
  extras?: boolean;
  cluster?: boolean;
  veto?: string;
}

function handler({ do: steps, mutator, namespaced, extras, cluster, veto = "", ...rest }: Script): sdk.Handler {
  const scope = namespaced ? "Namespaced" : "*";
  const match: sdk.Match = { ...rest, version: "v1", undeclared: !rest.resources, scope };
  if (cluster) match.include = ["Cluster"];
  if (extras) {
    match.include = ["Parent", "Namespace"];
    match.examples = [{ name: "one", manifest: { a: 1 }, oldManifest: { a: 2 }, outcome: "Denied" }];
  }
  return (mutator ? sdk.mutator : sdk.validator)(match, async (request, document: Manifest) => {
    let verdict = allow();
    for (const name of steps) verdict = await step(name, request, document);
    return verdict;
  }).notReusable(veto);
}

const readyFile = process.env.READY_FILE;
const ready = (): boolean => !readyFile || existsSync(readyFile);
const reuseAnswersMs = process.env.REUSE_ANSWERS ? 60_000 : 0;
sdk.serveWithParams({ handlers: [] as Script[] }, ({ handlers }) => handlers.map(handler), { ready, reuseAnswersMs });
