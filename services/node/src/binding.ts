// What a backend does with one set of params: its description, and its reviews.
import { status } from "@grpc/grpc-js";
import * as pb from "./generated/admitgate/backend/v1/backend.js";
import type { Handler } from "./handler.js";
import { diff, parseObject, stringify, stringifyPatch } from "./json.js";
import { logException } from "./log.js";
import { describeReads, View, whole } from "./reads.js";
import { newRequest, operationNames, textOf } from "./request.js";
import { merge, RuleError, text, Verdict } from "./verdict.js";

/** The gRPC status of a failed call. */
export class CallError extends Error {
  constructor(
    readonly code: status,
    message: string,
    readonly failedRules: string[] = [],
  ) {
    // It travels in a header, and a client drops the call if those are too large.
    super(text(message.slice(0, 500)));
  }

  toProto(): pb.CallError {
    return { code: this.code, message: this.message, failedRules: this.failedRules };
  }
}

/** Returns the status for what was thrown. It leaves out an unknown error's text, which may quote an object. */
export function toCallError(error: unknown): CallError {
  if (error instanceof CallError) return error;
  logException("a call failed", error);
  return new CallError(status.UNKNOWN, "the call failed; the backend's log has the stack");
}

class NoVerdict extends Error {}

const noPatch = new Uint8Array();

export class Binding {
  readonly description: pb.DescribeResponse;
  readonly #handlers: readonly Handler[];

  constructor(handlers: readonly Handler[], reuseMillis = 0) {
    const rules = distinctRules(handlers);
    const validatorRules = distinctRules(handlers.filter(({ role }) => role === pb.Role.VALIDATOR));
    if (rules.length === 0) throw new Error("no handler names a resource");
    this.#handlers = handlers;
    this.description = pb.DescribeResponse.create({
      roles: [...new Set(handlers.map(({ role }) => role))].sort(),
      rules,
      validatorRules: validatorRules.length < rules.length ? validatorRules : [],
      include: [...new Set(handlers.flatMap(({ include }) => include))].sort(),
      examples: handlers.flatMap(({ examples }) => examples),
      reads: describeReads(handlers.map(({ reads }) => reads)),
      sharedCalls: true,
    });
    const reasons = handlers.map(({ whyNotReusable }) => whyNotReusable).filter(Boolean);
    // To read the cluster is no objection, since an operator may accept look-ups that are stale.
    if (reasons.length > 0) this.description.whyNotReusable = text(reasons[0]);
    else if (!this.description.include.includes(pb.Include.CLUSTER)) this.description.reuseMillis = reuseMillis;
  }

  /** Runs the handlers of one role, and returns their verdict and patch. */
  async review(role: pb.Role, source: pb.Request, signal: () => AbortSignal): Promise<pb.MutateResponse> {
    const handlers = this.#choose(role, source);
    const { reads } = this.description;
    const view = source.view.length > 0 ? new View(source.view) : undefined;
    if (view && !view.covers(reads.length > 0 ? reads : [whole])) return askFor(reads);

    const request = newRequest(source, signal);
    const deleting = source.operation === pb.Operation.DELETE;
    const mutating = role === pb.Role.MUTATOR && !deleting;
    const original = deleting ? textOf(source.oldObject) || "{}" : textOf(source.object);
    if (handlers.length > 0 && !original) throw new CallError(status.UNKNOWN, "the request has no object");
    let current = original;
    let fitsView = true;
    const verdicts: Verdict[] = [];
    const failures: unknown[] = [];
    for (const handler of handlers) {
      // The others still run after a failure: it may be ignored, and their denial may not.
      try {
        const document = parseObject(current);
        const inPlace = mutating ? view?.watch(document) : undefined;
        const verdict = await handler.handle(request, document);
        if (!(verdict instanceof Verdict)) {
          throw new NoVerdict("a handler returned no verdict: end it with `return allow()`");
        }
        if (mutating && verdict.allowed) {
          current = stringify(document);
          fitsView &&= inPlace?.() ?? true;
        }
        verdicts.push(verdict);
      } catch (error) {
        logException("a handler failed", error);
        failures.push(error);
      }
    }

    const verdict = merge(verdicts, source);
    if (failures.length > 0) {
      const failedRules = failures.filter((error) => error instanceof RuleError).map(({ rule }) => text(rule));
      if (!verdict.deny) throw new CallError(status.UNKNOWN, failures.map(explain).join("; "), failedRules);
      verdict.findingsComplete = false;
      verdict.failedRules = failedRules;
    }
    if (view) verdict.reads = reads;
    verdict.reusable = source.anonymous && this.description.reuseMillis > 0;
    if (verdict.deny) return { verdict, patch: noPatch };
    const changes = current === original ? [] : diff(parseObject(original), parseObject(current));
    if (view && !(fitsView && changes.every((change) => view.permits(change)))) return askFor([whole]);
    return { verdict, patch: Buffer.from(stringifyPatch(changes)) };
  }

  /** There is rightly no handler if only the other role wants the request: one list of rules describes both. */
  #choose(role: pb.Role, request: pb.Request): Handler[] {
    if (this.description.include.includes(pb.Include.CLUSTER) && !request.clusterGranted) {
      const message = "these params read the cluster, and the call lacks the grant: add Cluster to spec.include";
      throw new CallError(status.FAILED_PRECONDITION, message);
    }
    // After this error the gateway sends the full request.
    const { whyNotReusable } = this.description;
    if (request.anonymous && whyNotReusable) {
      throw new CallError(status.FAILED_PRECONDITION, `the request is anonymous, but ${whyNotReusable}`);
    }
    if (!this.description.roles.includes(role)) {
      throw new CallError(status.UNIMPLEMENTED, `the backend is no ${pb.Role[role].toLowerCase()}: check spec.roles`);
    }
    let chosen = this.#handlers.filter((handler) => handler.covers(request));
    if (chosen.length === 0) chosen = this.#handlers.filter(({ undeclared }) => undeclared);
    const operation = operationNames.get(request.operation);
    if (chosen.length === 0 || !operation) {
      const { group, version, resource } = request.resource ?? {};
      const name = [group, version, resource, request.subResource].filter(Boolean).join("/");
      const what = `${operation ?? "an unknown operation"} of "${name}"`;
      const message = `the backend has no handler for ${what}: check spec.rules`;
      throw new CallError(status.FAILED_PRECONDITION, message);
    }
    return chosen.filter((handler) => handler.role === role);
  }
}

function distinctRules(handlers: readonly Handler[]): pb.Rule[] {
  return [...new Map(handlers.flatMap(({ rules }) => rules).map((rule) => [JSON.stringify(rule), rule])).values()];
}

/** Returns a reply that neither allows nor denies, and makes the gateway call again with the whole object. */
function askFor(reads: string[]): pb.MutateResponse {
  return { verdict: pb.Verdict.create({ reads }), patch: noPatch };
}

function explain(error: unknown): string {
  if (error instanceof RuleError || error instanceof NoVerdict) return error.message;
  const type = error instanceof Error ? error.constructor.name : typeof error;
  return `a handler threw ${type}; the backend's log has the stack`;
}
