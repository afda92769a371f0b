// What a backend reads of an object, and which edits a view of it can carry.
import type { Change, Json, JsonObject } from "./json.js";

export const whole = "";
const maxPointers = 256;
const maxPointerBytes = 512;
const inEveryView = [
  ["apiVersion"],
  ["kind"],
  ...["name", "generateName", "namespace", "uid", "deletionTimestamp"].map((name) => ["metadata", name]),
];

function parse(pointer: string): string[] {
  if (!/^(\/([^/~]|~[01])*)*$/.test(pointer)) {
    throw new Error(`reads: ${JSON.stringify(pointer)} is not a JSON Pointer, such as /spec/containers/*/image`);
  }
  const segments = pointer.split("/").slice(1);
  // All the children of a value are the value.
  while (segments.at(-1) === "*") segments.pop();
  return segments.map((segment) => segment.replaceAll("~1", "/").replaceAll("~0", "~"));
}

function agree(pattern: string[], path: string[]): boolean {
  return pattern.every((wanted, i) => i >= path.length || wanted === "*" || wanted === path[i]);
}

/** Joins the reads of all handlers. One that declares none may read anything. */
export function describeReads(declared: (readonly string[])[]): string[] {
  if (declared.every((reads) => reads.length === 0)) return [];
  // The parts that are named beside the whole object tell which subresources the backend follows.
  const all = declared.flatMap((reads) => (reads.length > 0 ? reads : [whole]));
  const pointers = [...new Set(all.map((pointer) => (parse(pointer).length > 0 ? pointer : whole)))];
  return (fits(pointers) ? pointers : shorten(pointers)).sort();
}

function fits(pointers: string[]): boolean {
  return pointers.length <= maxPointers && pointers.every((text) => Buffer.byteLength(text) <= maxPointerBytes);
}

/** Returns the whole object, and the fields of the spec that the pointers are within. */
function shorten(pointers: string[]): string[] {
  const short = new Set([whole]);
  for (const pointer of pointers) {
    const [, first, ...rest] = pointer.split("/");
    if (first === "spec" || first === "*") short.add(["/spec", ...rest.slice(0, 1)].join("/"));
  }
  return fits([...short]) ? [...short] : [whole, "/spec"];
}

/** The parts of an object that a request holds. */
export class View {
  readonly #pointers: string[];
  #parsed: string[][] | undefined;

  constructor(pointers: string[]) {
    this.#pointers = pointers;
  }

  /** Parses the view on demand. One that validators share is long, and mostly lists the reads of each. */
  get #patterns(): string[][] {
    return (this.#parsed ??= [...this.#pointers.map(parse), ...inEveryView]);
  }

  #holds(path: string[]): boolean {
    return this.#patterns.some((pattern) => pattern.length <= path.length && agree(pattern, path));
  }

  #leadsTo(path: string[]): boolean {
    return this.#patterns.some((pattern) => agree(pattern, path));
  }

  covers(reads: string[]): boolean {
    return reads.every((pointer) => this.#pointers.includes(pointer) || this.#holds(parse(pointer)));
  }

  /** Tells whether the gateway takes a change from a mutator that had this view. */
  permits({ op, path, before, shifts, appends }: Change): boolean {
    if (shifts) return this.#holds(path.slice(0, -1));
    if (appends) return this.#leadsTo(path.slice(0, -1));
    const createsParent = op !== "remove" && (before ?? null) === null && this.#leadsTo(path);
    return createsParent || this.#holds(path);
  }

  /**
   * Returns a test of whether all that is seen only in part is still in its place. The patch cannot tell: two
   * containers that have changed places look like two changed images, and their unseen fields would stay behind.
   */
  watch(document: JsonObject): () => boolean {
    const places: { parent: object; key: string; child: Json }[] = [];
    const visit = (parent: Json, path: string[]): void => {
      if (typeof parent !== "object" || parent === null) return;
      for (const [key, child] of Object.entries(parent)) {
        const partial = !this.#holds([...path, key]);
        if (Array.isArray(parent) || (partial && child !== null)) places.push({ parent, key, child });
        if (partial) visit(child, [...path, key]);
      }
    };
    if (!this.#holds([])) visit(document, []);

    return () => {
      // A list may have been replaced by a new one with the same items.
      const successors = new Map<object, object>();
      return places.every(({ parent, key, child }) => {
        const now: unknown = Reflect.get(successors.get(parent) ?? parent, key);
        if (!Array.isArray(child) || !Array.isArray(now)) return now === child;
        successors.set(child, now);
        return true;
      });
    };
  }
}
