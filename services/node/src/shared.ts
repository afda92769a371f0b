// Answers a shared call: one message with the calls of several validators.
import { setImmediate } from "node:timers/promises";
import { status } from "@grpc/grpc-js";
import { CallError, toCallError } from "./binding.js";
import * as pb from "./generated/admitgate/backend/v1/backend.js";

export type Validate = (
  params: Uint8Array,
  request: pb.Request,
  signal: () => AbortSignal,
) => Promise<pb.Verdict | undefined>;

/** Where the answers go. */
export interface Replies {
  /** Calls `done` once the response has been written to the connection. */
  write(response: pb.StreamResponse, done: () => void): void;
  end(): void;
}

// It bounds the work that one message can start. The gateway sends at most 128 calls.
const maxCalls = 1024;
const maxResponseBytes = 32 << 10; // the contract's limit
const framingBytes = 4; // the tag and the length of an answer in a response
// The gateway knows this text, and makes the call again through Validate.
const tooLarge = "the answer is too large for a shared call";
const maxTimerMilliseconds = 2 ** 31 - 1; // Node would run a longer timer at once.

/** A call that has no answer yet. */
interface Part {
  timer?: NodeJS.Timeout;
  /** It is made on demand, since few handlers want a signal. */
  controller?: AbortController;
}

export class SharedCall {
  readonly #message: pb.StreamRequest;
  readonly #replies: Replies;
  /** By index in the message. */
  readonly #unanswered = new Map<number, Part>();
  /** The writes of answers that have not reached the connection. */
  readonly #writes = new Set<Promise<void>>();

  /** Throws a CallError for a message that is no shared call. Each call's time runs from now. */
  constructor(message: pb.StreamRequest, replies: Replies) {
    if (message.calls.length === 0) {
      throw new CallError(status.UNIMPLEMENTED, "this server takes only shared calls on a stream");
    }
    if (message.calls.length > maxCalls) {
      throw new CallError(status.INVALID_ARGUMENT, `a shared call may have at most ${maxCalls} calls`);
    }
    this.#message = message;
    this.#replies = replies;
    for (const [index, { timeoutMicros }] of message.calls.entries()) {
      const milliseconds = Math.min(Math.ceil(timeoutMicros / 1000), maxTimerMilliseconds);
      const timer = milliseconds > 0 ? setTimeout(() => this.#expire(index), milliseconds) : undefined;
      this.#unanswered.set(index, { timer });
    }
  }

  /**
   * Starts the calls. It writes out the answers that are ready before it starts the next: a handler that computes
   * holds the event loop, and a denial that waited for it could time out and be ignored.
   */
  async start(validate: Validate): Promise<void> {
    for (const index of this.#unanswered.keys()) {
      this.#run(index, validate)
        .then((verdict) => this.#answer(index, { verdict }))
        .catch((error: unknown) => this.#answer(index, { error: toCallError(error).toProto() }));
      await setImmediate();
      while (this.#writes.size > 0) await Promise.all(this.#writes);
    }
  }

  /** Aborts the calls that are running, and starts no more. The gateway has stopped waiting. */
  cancel(): void {
    const parts = [...this.#unanswered.values()];
    this.#unanswered.clear();
    for (const { timer, controller } of parts) {
      clearTimeout(timer);
      controller?.abort();
    }
  }

  async #run(index: number, validate: Validate): Promise<pb.Verdict | undefined> {
    const request = this.#requestOf(index);
    if (!request) throw new CallError(status.INVALID_ARGUMENT, "the call names no request of its message");
    const part = this.#unanswered.get(index)!;
    return validate(this.#message.calls[index].params, request, () => {
      part.controller ??= new AbortController();
      if (!this.#unanswered.has(index)) part.controller.abort();
      return part.controller.signal;
    });
  }

  #requestOf(index: number): pb.Request | undefined {
    return this.#message.requests[this.#message.calls[index].request];
  }

  #expire(index: number): void {
    const part = this.#unanswered.get(index);
    this.#answer(index, { error: new CallError(status.DEADLINE_EXCEEDED, "the call's timeout has passed").toProto() });
    part?.controller?.abort();
  }

  /** Gives a call its answer, unless it has one. After the last answer it ends the stream. */
  #answer(index: number, result: Partial<Pick<pb.SharedAnswer, "verdict" | "error">>): void {
    const part = this.#unanswered.get(index);
    if (!part) return;
    const heading = pb.SharedAnswer.create({ call: index, uid: this.#requestOf(index)?.uid });
    let answer: pb.SharedAnswer = { ...heading, ...result };
    if (sizeOf(answer) > maxResponseBytes) {
      answer = { ...heading, error: new CallError(status.RESOURCE_EXHAUSTED, tooLarge).toProto() };
    }
    clearTimeout(part.timer);
    this.#unanswered.delete(index);

    const response = { ...pb.StreamResponse.create(), answers: [answer] };
    const write = new Promise<void>((resolve) => this.#replies.write(response, () => resolve()));
    this.#writes.add(write);
    void write.then(() => this.#writes.delete(write));
    if (this.#unanswered.size === 0) this.#replies.end();
  }
}

function sizeOf(answer: pb.SharedAnswer): number {
  return pb.SharedAnswer.encode(answer).finish().length + framingBytes;
}
