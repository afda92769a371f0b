// A handler's judgement, and the reply that the judgements of all handlers make.
import * as pb from "./generated/admitgate/backend/v1/backend.js";

/** Something that a handler noticed, which the gateway sends to the operator's alerting. */
export interface Finding {
  /** Names the rule that fired, the same each time, such as "privileged". */
  rule: string;
  message: string;
  /** The default is "Warning". */
  severity?: "Info" | "Warning" | "Critical";
  field?: string;
  /** All of the object that the finding depends on. The default is the backend's reads. */
  reads?: readonly string[];
}

/** A rule could not be evaluated. The gateway logs its name, and shows the message to the requester alone. */
export class RuleError extends Error {
  constructor(
    readonly rule: string,
    message: string,
  ) {
    super(message);
  }
}

/** What allow, deny and invalid return. Its methods return a new Verdict. */
export class Verdict {
  readonly allowed: boolean = false;
  readonly message: string = "";
  readonly code: number = 0;
  readonly reason: string = "";
  readonly causes: Readonly<Record<string, string>> = {};
  readonly warnings: readonly string[] = [];
  readonly auditAnnotations: Readonly<Record<string, string>> = {};
  readonly findings: readonly Finding[] = [];
  readonly findingsComplete: boolean = false;

  /** @internal */
  constructor(fields: Partial<Verdict>) {
    Object.assign(this, fields);
  }

  /** Adds a line for the client to see. */
  withWarning(warning: string): Verdict {
    return new Verdict({ ...this, warnings: [...this.warnings, warning] });
  }

  /** Adds an entry to the apiserver's audit log. */
  withAuditAnnotation(key: string, value: string): Verdict {
    return new Verdict({ ...this, auditAnnotations: { ...this.auditAnnotations, [key]: value } });
  }

  /** Adds findings. With complete a denial has one for each fault, so an operator can waive them one by one. */
  withFindings(findings: readonly Finding[], { complete = false }: { complete?: boolean } = {}): Verdict {
    // Here a mistake fails one handler. In the reply it would take the denials of the others with it.
    const copies = findings.map((finding) => ({ ...finding, reads: (finding.reads ?? []).map(String) }));
    return new Verdict({ ...this, findings: [...this.findings, ...copies], findingsComplete: complete });
  }
}

/** Has no objection to the request. */
export function allow(): Verdict {
  return new Verdict({ allowed: true });
}

/** Denies the request. A code outside 400 to 599 means 403. */
export function deny(message: string, { code = 403, reason = "" }: { code?: number; reason?: string } = {}): Verdict {
  const status = Number.isInteger(code) && code >= 400 && code <= 599 ? code : 403;
  return new Verdict({ message, code: status, reason: reason || (status === 403 ? "Forbidden" : "") });
}

/** Denies with 422, given what is wrong with each field. It allows if there is no fault. */
export function invalid(faults: Readonly<Record<string, string>>): Verdict {
  // A Map or a promise has no entries of this kind, and would allow.
  if (Object.prototype.toString.call(faults) !== "[object Object]") {
    throw new TypeError("faults must be a plain object");
  }
  const messages = Object.entries(faults).map(([field, fault]) => `${field}: ${fault}`);
  if (messages.length === 0) return allow();
  return new Verdict({ message: messages.join("; "), code: 422, reason: "Invalid", causes: { ...faults } });
}

const severities = new Map([
  ["Info", pb.Severity.INFO],
  ["Warning", pb.Severity.WARNING],
  ["Critical", pb.Severity.CRITICAL],
]);

/**
 * @internal Makes anything fit for protobuf. A failed call would turn a denial into an allow under a fail-open policy.
 */
export function text(value: unknown): string {
  return String(value ?? "").replace(/\p{Surrogate}/gu, "\uFFFD");
}

function causesOf({ causes, message }: Verdict): Partial<pb.StatusCause>[] {
  const own = Object.entries(causes).map(([field, fault]) => ({
    reason: "FieldValueInvalid",
    field: text(field),
    message: text(fault),
  }));
  // kubectl may print the causes and hide the message.
  return own.length > 0 ? own : [{ message: text(message) }];
}

function joinDenials(denials: Verdict[], { name, kind }: pb.Request): pb.Deny {
  const [first] = denials;
  const { code, reason } = denials.every((d) => d.code === first.code && d.reason === first.reason) ? first : deny("");
  const hasCauses = denials.some(({ causes }) => Object.keys(causes).length > 0);
  return pb.Deny.create({
    message: denials.map(({ message }) => text(message)).join("; "),
    code,
    reason: text(reason),
    details: hasCauses ? { name, group: kind?.group, kind: kind?.kind, causes: denials.flatMap(causesOf) } : undefined,
  });
}

/** @internal Denies if any verdict does, and keeps the notes of all. */
export function merge(verdicts: Verdict[], request: pb.Request): pb.Verdict {
  const denials = verdicts.filter(({ allowed }) => !allowed);
  const annotations = verdicts.flatMap(({ auditAnnotations }) => Object.entries(auditAnnotations));
  return {
    ...(denials.length > 0 ? { deny: joinDenials(denials, request) } : { allow: {} }),
    warnings: verdicts.flatMap(({ warnings }) => warnings.map(text)),
    auditAnnotations: new Map(annotations.map(([key, value]) => [text(key), text(value)])),
    findings: verdicts
      .flatMap(({ findings }) => findings)
      .map(({ rule, message, severity = "Warning", field, reads = [] }) => ({
        rule: text(rule),
        message: text(message),
        severity: severities.get(severity) ?? pb.Severity.UNSPECIFIED,
        field: text(field),
        reads: reads.map(text),
      })),
    findingsComplete: denials.length > 0 && denials.every((d) => d.findingsComplete && d.findings.length > 0),
    reads: [],
    failedRules: [],
    reusable: false,
  };
}
