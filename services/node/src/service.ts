// Answers the contract's calls, and those of gRPC health.
import { BinaryReader, BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import * as grpc from "@grpc/grpc-js";
import { type Binding, CallError, toCallError } from "./binding.js";
import * as pb from "./generated/admitgate/backend/v1/backend.js";
import { logException } from "./log.js";
import { textOf } from "./request.js";
import { SharedCall } from "./shared.js";
import { holds } from "./tls.js";

export type Setup = (params: string) => Promise<Binding>;

type Call<In> = Omit<grpc.ServerUnaryCall<In, never>, "sendMetadata">;
type Stream = grpc.ServerDuplexStream<pb.StreamRequest, pb.StreamResponse>;

// Far more than the Backends that point to one process. It bounds what years of edits to their params leave behind.
const maxBindings = 1024;
const watchMilliseconds = 100; // how far a watch may lag behind the readiness hook
const services = ["BackendService", "ValidatorService", "MutatorService", "StreamService"];
const serviceNames = ["", ...services.map((name) => `${pb.protobufPackage}.${name}`)];

// grpc.health.v1 has two messages of one field each, which saves a dependency.
type HealthRequest = { service: string };
type Watch = grpc.ServerWritableStream<HealthRequest, number>;
const serving = 1;
const notServing = 2;
const serviceUnknown = 3;

function healthMethod(name: string, responseStream: boolean): grpc.MethodDefinition<HealthRequest, number> {
  return {
    path: `/grpc.health.v1.Health/${name}`,
    requestStream: false,
    responseStream,
    requestDeserialize: (data) => ({ service: data[0] === 0x0a ? new BinaryReader(data.subarray(1)).string() : "" }),
    responseSerialize: (status) => Buffer.from([0x08, status]),
  } as grpc.MethodDefinition<HealthRequest, number>; // A server needs no more.
}

export class Service {
  readonly #setup: Setup;
  readonly #clientNames: string[];
  readonly #ready: () => boolean;
  readonly #bindings = new Map<string, Promise<Binding>>();
  readonly #watches = new Set<Watch>();
  #draining = false;

  constructor(setup: Setup, clientNames: string[], ready: () => boolean) {
    this.#setup = setup;
    this.#clientNames = clientNames;
    this.#ready = ready;
  }

  addTo(server: grpc.Server): void {
    server.addService(pb.BackendServiceService, {
      describe: this.#unary(async ({ request }: Call<pb.DescribeRequest>) => {
        const binding = await this.#bind(request.params);
        return binding.description;
      }),
    });
    server.addService(pb.ValidatorServiceService, {
      validate: this.#unary((call: Call<pb.ValidateRequest>) => this.#reviewCall(pb.Role.VALIDATOR, call)),
    });
    server.addService(pb.MutatorServiceService, {
      mutate: this.#unary((call: Call<pb.MutateRequest>) => this.#reviewCall(pb.Role.MUTATOR, call)),
    });
    server.addService(pb.StreamServiceService, { stream: (call: Stream) => this.#stream(call) });
    server.addService({ check: healthMethod("Check", false), watch: healthMethod("Watch", true) }, {
      check: this.#unary(async ({ request }: Call<HealthRequest>) => {
        if (!serviceNames.includes(request.service)) throw new CallError(grpc.status.NOT_FOUND, "unknown service");
        return this.#health();
      }),
      watch: (call: Watch) => this.#watch(call),
    });
  }

  /** Ends each watch: an open one is a running call, and would hold up the drain. */
  drain(): void {
    this.#draining = true;
    for (const call of this.#watches) endWatch(call);
    this.#watches.clear();
  }

  #watch(call: Watch): void {
    const refusal = this.#refusal(call);
    if (refusal) return void call.emit("error", statusOf(refusal));
    if (this.#draining) return endWatch(call);
    let reported: unknown;
    const report = (): void => {
      if (!this.#watches.has(call)) return clearInterval(timer);
      const health = serviceNames.includes(call.request.service) ? this.#health() : serviceUnknown;
      if (health !== reported) call.write(health);
      reported = health;
    };
    const timer = setInterval(report, watchMilliseconds);
    this.#watches.add(call);
    call.on("cancelled", () => this.#watches.delete(call));
    report();
  }

  #isReady(): boolean {
    try {
      return this.#ready() === true; // A promise, which nobody awaits, is no yes.
    } catch (error) {
      logException("the readiness hook failed", error);
      return false;
    }
  }

  #health(): typeof serving | typeof notServing {
    return this.#isReady() && !this.#draining ? serving : notServing;
  }

  /** Checks the client's name. Node has checked its chain, and gRPC has no hook for more in the handshake. */
  #refusal(call: Pick<Call<unknown>, "getAuthContext">): CallError | undefined {
    if (this.#clientNames.length === 0) return undefined;
    const certificate = call.getAuthContext().sslPeerCertificate;
    if (this.#clientNames.some((name) => holds(certificate, name))) return undefined;
    return new CallError(grpc.status.UNAUTHENTICATED, "the client's certificate holds no --tls-client-name");
  }

  #unary<In, Out>(method: (call: Call<In>) => Promise<Out>): grpc.handleUnaryCall<In, Out> {
    return (call, reply) => {
      const refusal = this.#refusal(call);
      if (refusal) return reply(statusOf(refusal));
      method(call).then(
        (response) => reply(null, response),
        (error: unknown) => reply(statusOf(toCallError(error))),
      );
    };
  }

  /** Answers one shared call, and ends the stream. */
  #stream(call: Stream): void {
    const refusal = this.#refusal(call);
    if (refusal) return void call.emit("error", statusOf(refusal));
    const endUnused = (): void => void call.end();
    call.once("end", endUnused);
    call.once("data", (message: pb.StreamRequest) => {
      call.off("end", endUnused);
      if (call.cancelled) return;
      try {
        const shared = new SharedCall(message, call);
        call.once("cancelled", () => shared.cancel());
        void shared.start(async (...part) => (await this.#review(pb.Role.VALIDATOR, ...part)).verdict);
      } catch (error) {
        call.emit("error", statusOf(toCallError(error)));
      }
    });
  }

  #reviewCall(role: pb.Role, call: Call<pb.ValidateRequest | pb.MutateRequest>): Promise<pb.MutateResponse> {
    let controller: AbortController | undefined;
    const signal = (): AbortSignal => {
      if (!controller) {
        controller = new AbortController();
        if (call.cancelled) controller.abort();
        call.once("cancelled", () => controller?.abort());
      }
      return controller.signal;
    };
    return this.#review(role, call.request.params, call.request.request ?? pb.Request.create(), signal);
  }

  async #review(
    role: pb.Role,
    params: Uint8Array,
    request: pb.Request,
    signal: () => AbortSignal,
  ): Promise<pb.MutateResponse> {
    if (!this.#isReady()) throw new CallError(grpc.status.UNAVAILABLE, "the backend is not ready");
    const binding = await this.#bind(params);
    return binding.review(role, request, signal);
  }

  /** Sets params up once, without holding up calls that have other params. */
  async #bind(data: Uint8Array): Promise<Binding> {
    const params = textOf(data);
    const pending = this.#bindings.get(params) ?? this.#setup(params);
    // A Map keeps its order, so the first is the one used longest ago.
    this.#bindings.delete(params);
    this.#bindings.set(params, pending);
    if (this.#bindings.size > maxBindings) this.#bindings.delete(this.#bindings.keys().next().value!);
    try {
      return await pending;
    } catch (error) {
      // The cause may pass, such as a file that setup reads.
      this.#bindings.delete(params);
      throw new CallError(grpc.status.INVALID_ARGUMENT, error instanceof Error ? error.message : String(error));
    }
  }
}

function endWatch(call: Watch): void {
  call.write(notServing);
  call.end();
}

/** Puts the failed rules among the details of a google.rpc.Status. */
function statusOf({ code, message, failedRules }: CallError): Partial<grpc.StatusObject> {
  const metadata = new grpc.Metadata();
  if (failedRules.length > 0) {
    const status = new BinaryWriter();
    status.tag(1, WireType.Varint).int32(code);
    status.tag(2, WireType.LengthDelimited).string(message);
    status.tag(3, WireType.LengthDelimited).fork();
    status.tag(1, WireType.LengthDelimited).string(`type.googleapis.com/${pb.protobufPackage}.CallError`);
    status.tag(2, WireType.LengthDelimited).bytes(pb.CallError.encode(pb.CallError.create({ failedRules })).finish());
    metadata.set("grpc-status-details-bin", Buffer.from(status.join().finish()));
  }
  return { code, details: message, metadata };
}
