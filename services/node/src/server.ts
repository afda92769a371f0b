// A backend's whole main function: flags, limits and shutdown.
import { Server } from "@grpc/grpc-js";
import { Binding } from "./binding.js";
import { Handler } from "./handler.js";
import { log } from "./log.js";
import { decodeParams } from "./params.js";
import { Service, type Setup } from "./service.js";
import { listen, readFlags } from "./transport.js";

const maxMessageBytes = 128 << 20; // the contract's limit; gRPC's default is 4 MiB
const drainMilliseconds = 20_000; // within the 30 s that a Pod has by default

export interface ServeOptions {
  /** While it says no, as until a cache is filled, health is NOT_SERVING and each review fails without a handler. */
  ready?: () => boolean;
  /**
   * Lets the gateway reuse an answer for that many milliseconds, up to 10 minutes. It promises that the handlers have
   * no side effect, and that they answer by their params, their reads, the namespace, the resource and the operation.
   */
  reuseAnswersMs?: number;
}

/**
 * Serves a backend that takes no params, as the command line says, until SIGTERM or an interrupt ends the process.
 * Every handler that covers a request is called, in the order given. An exception fails the call, and the log has its
 * type and stack, but not its text, which may quote the object.
 *
 * The flags are --listen, and either --plaintext or --tls-cert-file and --tls-key-file, with --tls-client-ca-file and
 * --tls-client-name for mutual TLS. A wildcard in a client's certificate matches no name. The files are read again
 * when they change. On SIGTERM, running calls get 20 s. There is no gRPC reflection, no grpc.streaming, and no bound
 * on the bytes that are in progress.
 */
export function serve(...handlers: Handler[]): void;
export function serve(options: ServeOptions, ...handlers: Handler[]): void;
export function serve(first: ServeOptions | Handler = {}, ...rest: Handler[]): void {
  // A list, or a function that was not wrapped in a handler, must not be dropped as if it were options.
  if (typeof first !== "object" || Array.isArray(first)) throw new TypeError("each argument must be a handler");
  const [options, handlers] = first instanceof Handler ? [{}, [first, ...rest]] : [first, rest];
  void new Binding(handlers); // A mistake stops the program, and does not wait for the first call.
  serveWithParams({}, () => handlers, options);
}

/**
 * Like serve, for handlers that follow from the params of each AdmissionBackend that points here.
 *
 * Params may have only the fields of the defaults, each with the JSON type of its default. What a list or an object
 * holds is for setup to check. Setup runs once for each distinct params, and throws to refuse them: the operator sees
 * the message. The 1,024 most recently used results are kept.
 */
export function serveWithParams<P extends object>(
  defaults: P,
  setup: (params: P) => readonly Handler[] | Promise<readonly Handler[]>,
  options: ServeOptions = {},
): void {
  const { ready = () => true, reuseAnswersMs = 0, ...unknown } = options;
  const [field] = Object.keys(unknown);
  if (field) throw new Error(`the options have no field "${field}"`);
  if (!Number.isSafeInteger(reuseAnswersMs) || reuseAnswersMs < 0) {
    throw new Error("reuseAnswersMs must be a whole number of milliseconds, such as 60_000");
  }
  const bind: Setup = async (params) => new Binding(await setup(decodeParams(defaults, params)), reuseAnswersMs);
  run(bind, ready).catch((error: Error) => {
    console.error(`error: ${error.message}`);
    process.exit(2);
  });
}

async function run(setup: Setup, ready: () => boolean): Promise<void> {
  const transport = await readFlags();
  const server = new Server({
    "grpc.max_receive_message_length": maxMessageBytes,
    "grpc.max_send_message_length": maxMessageBytes,
    "grpc.enable_channelz": 0,
  });
  const service = new Service(setup, transport.clientNames, ready);
  service.addTo(server);
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.once(signal, () => {
      log("draining");
      service.drain();
      server.tryShutdown(() => process.exit(0));
      setTimeout(() => process.exit(0), drainMilliseconds);
    });
  }
  log("listening", { address: await listen(server, transport) });
}
