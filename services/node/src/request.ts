// The request that a handler gets.
import * as pb from "./generated/admitgate/backend/v1/backend.js";
import type { Manifest } from "./handler.js";
import { parseObject } from "./json.js";

export type Operation = "CREATE" | "UPDATE" | "DELETE" | "CONNECT";
export type Include = "ManagedFields" | "SecretData" | "Namespace" | "Parent" | "Cluster";

/** A Kubernetes AdmissionRequest. Handlers share it, and must not change it. */
export interface Request {
  uid: string;
  operation: Operation;
  kind: { group: string; version: string; kind: string };
  resource: { group: string; version: string; resource: string };
  subResource: string;
  /** This and the next two are what the client sent, before the apiserver converted it. */
  requestKind: Request["kind"];
  requestResource: Request["resource"];
  requestSubResource: string;
  /** Empty when the apiserver has yet to generate it. */
  name: string;
  namespace: string;
  userInfo: { username: string; uid: string; groups: string[]; extra: Record<string, string[]> };
  /** Nothing will be stored, and the handler must have no side effect. */
  dryRun: boolean;
  /** The update only removes finalizers or owner references. Allow it, unless you guard those very fields. */
  housekeeping: boolean;
  /** The stored object, on UPDATE and DELETE. */
  oldObject?: Manifest;
  options?: Manifest;
  /** The metadata of the object's Namespace, with the include "Namespace". */
  namespaceObject?: Manifest;
  /** The metadata of the object that a subresource belongs to, with the include "Parent". */
  parent?: Manifest;
  /** What the gateway took out of the objects. */
  withheld: Include[];
  /** The cluster's version, such as "v1.34", or empty if that is not known. */
  kubernetesVersion?: string;
  /** The gateway means to reuse the answer, and has left out the user, the options, and an unread name or uid. */
  anonymous?: boolean;
  /** Aborts when the gateway stops waiting. Pass it to fetch. */
  signal: AbortSignal;
}

/** @internal */
export const operations = new Map<Operation, pb.Operation>([
  ["CREATE", pb.Operation.CREATE],
  ["UPDATE", pb.Operation.UPDATE],
  ["DELETE", pb.Operation.DELETE],
  ["CONNECT", pb.Operation.CONNECT],
]);

/** @internal */
export const includes = new Map<Include, pb.Include>([
  ["ManagedFields", pb.Include.MANAGED_FIELDS],
  ["SecretData", pb.Include.SECRET_DATA],
  ["Namespace", pb.Include.NAMESPACE],
  ["Parent", pb.Include.PARENT],
  ["Cluster", pb.Include.CLUSTER],
]);

/** @internal */
export const operationNames = new Map([...operations].map(([name, number]) => [number, name]));

/** @internal */
export function textOf(data: Uint8Array): string {
  return Buffer.from(data.buffer, data.byteOffset, data.length).toString();
}

function optional(data: Uint8Array): Manifest | undefined {
  return data.length > 0 ? parseObject(textOf(data)) : undefined;
}

/**
 * @internal It shares nothing with the source, which the other calls of a shared call use too. The signal is made on
 * demand, since few handlers want one.
 */
export function newRequest(source: pb.Request, signal: () => AbortSignal): Request {
  const user = pb.UserInfo.create(source.userInfo);
  return {
    uid: source.uid,
    operation: operationNames.get(source.operation)!,
    kind: pb.GroupVersionKind.create(source.kind),
    resource: pb.GroupVersionResource.create(source.resource),
    subResource: source.subResource,
    requestKind: pb.GroupVersionKind.create(source.requestKind),
    requestResource: pb.GroupVersionResource.create(source.requestResource),
    requestSubResource: source.requestSubResource,
    name: source.name,
    namespace: source.namespace,
    userInfo: { ...user, extra: Object.fromEntries([...user.extra].map(([key, { values }]) => [key, values])) },
    dryRun: source.dryRun,
    housekeeping: source.housekeeping,
    oldObject: optional(source.oldObject),
    options: optional(source.options),
    namespaceObject: optional(source.namespaceObject),
    parent: optional(source.parent),
    withheld: [...includes].filter(([, number]) => source.withheld.includes(number)).map(([name]) => name),
    kubernetesVersion: source.kubernetesVersion,
    anonymous: source.anonymous,
    get signal(): AbortSignal {
      return signal();
    },
  };
}
