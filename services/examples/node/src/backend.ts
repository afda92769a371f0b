// Serves a mutator: params, limits, health, TLS and shutdown. It holds no policy.
import { join } from "node:path";
import { parseArgs } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { HealthImplementation } from "grpc-health-check";
import type { BackendServiceHandlers } from "./gen/admitgate/backend/v1/BackendService";
import type { DescribeResponse } from "./gen/admitgate/backend/v1/DescribeResponse";
import type { MutateResponse } from "./gen/admitgate/backend/v1/MutateResponse";
import type { MutatorServiceHandlers } from "./gen/admitgate/backend/v1/MutatorService";
import type { Request__Output as Request } from "./gen/admitgate/backend/v1/Request";
import type { Verdict } from "./gen/admitgate/backend/v1/Verdict";
import type { ProtoGrpcType } from "./gen/backend";
import { diff, isObject, type JsonObject, parse, stringify } from "./json";
import { FollowedFiles } from "./tls";

const maxMessageBytes = 128 << 20; // the contract's limit; gRPC's default is 4 MiB
const drainMilliseconds = 20_000; // within the 30 s that a Pod has by default

/** What a backend does with one set of params. */
export interface Policy {
  describe(): DescribeResponse;
  /** Edits the object in place. A request without one, a DELETE, is allowed without a call. */
  mutate(object: JsonObject, request: Request): Verdict | Promise<Verdict>;
}

/** Makes a policy from params, or throws to refuse them. It runs on every call. */
export type Setup = (params: JsonObject) => Policy;

function log(msg: string, fields: Record<string, unknown> = {}): void {
  console.error(JSON.stringify({ msg, ...fields }));
}

function decode(data: Buffer): JsonObject {
  const value = parse(data.toString() || "{}");
  if (!isObject(value)) throw new Error("must be a JSON object");
  return value;
}

async function review(policy: Policy, request: Request | null): Promise<MutateResponse> {
  if (!request?.object.length) return { verdict: { allow: {} } };
  const object = decode(request.object);
  const verdict = await policy.mutate(object, request);
  const patch = [...diff(decode(request.object), object)];
  return verdict.allow && patch.length > 0 ? { verdict, patch: Buffer.from(stringify(patch)) } : { verdict };
}

function unary<In extends { params: Buffer }, Out>(
  setup: Setup,
  handle: (policy: Policy, call: In) => Out | Promise<Out>,
): grpc.handleUnaryCall<In, Out> {
  return async ({ request }, reply) => {
    let policy: Policy;
    try {
      policy = setup(decode(request.params));
    } catch (error) {
      return reply({ code: grpc.status.INVALID_ARGUMENT, details: `params: ${(error as Error).message}` });
    }
    try {
      reply(null, await handle(policy, request));
    } catch (error) {
      // Only the frames: the error's text may quote an object.
      log("the policy failed", { stack: error instanceof Error ? error.stack?.replace(error.message, "") : typeof error });
      reply({ code: grpc.status.INTERNAL, details: "the policy failed; the backend's log has the stack" });
    }
  };
}

function readFlags(): [address: string, credentials: grpc.ServerCredentials] {
  const file = { type: "string" } as const;
  const { values } = parseArgs({
    options: {
      listen: { type: "string", default: "[::]:9000" },
      plaintext: { type: "boolean" },
      "tls-cert-file": file,
      "tls-key-file": file,
      "tls-client-ca-file": file,
    },
  });
  const { listen, plaintext, "tls-cert-file": cert, "tls-key-file": key, "tls-client-ca-file": clientCA } = values;
  if (plaintext && !(cert || key || clientCA)) return [listen, grpc.ServerCredentials.createInsecure()];
  if (plaintext || !cert || !key) throw new Error("give either --plaintext, or both --tls-cert-file and --tls-key-file");
  return [listen, new FollowedFiles({ cert, key, clientCA }, log)];
}

function fail(error: unknown): never {
  console.error(`error: ${(error as Error).message}`);
  process.exit(2);
}

/** Serves until SIGTERM or an interrupt, then lets running calls end. */
export function serve(setup: Setup): void {
  const options = { enums: String, defaults: true, oneofs: true, includeDirs: [join(__dirname, "../proto")] };
  const protos = grpc.loadPackageDefinition(loadSync("admitgate/backend/v1/backend.proto", options));
  const { BackendService, MutatorService } = (protos as unknown as ProtoGrpcType).admitgate.backend.v1;
  const backend: BackendServiceHandlers = { Describe: unary(setup, (policy) => policy.describe()) };
  const mutator: MutatorServiceHandlers = { Mutate: unary(setup, (policy, call) => review(policy, call.request)) };

  const server = new grpc.Server({
    "grpc.max_receive_message_length": maxMessageBytes,
    "grpc.max_send_message_length": maxMessageBytes,
  });
  server.addService(BackendService.service, backend);
  server.addService(MutatorService.service, mutator);
  const health = new HealthImplementation({ "": "SERVING" });
  health.addToServer(server);

  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.once(signal, () => {
      log("draining");
      health.setStatus("", "NOT_SERVING");
      server.tryShutdown(() => process.exit(0));
      setTimeout(() => process.exit(0), drainMilliseconds);
    });
  }
  try {
    const [address, credentials] = readFlags();
    server.bindAsync(address, credentials, (error, port) =>
      error ? fail(error) : log("listening", { address: address.replace(/\d+$/, String(port)) }),
    );
  } catch (error) {
    fail(error);
  }
}
