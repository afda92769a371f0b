// JSON with exact integers, and the patch between two documents.
import { randomUUID } from "node:crypto";

export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };
export type Operation = { op: "add" | "remove" | "replace"; path: string; value?: Json };

// A large integer passes through JSON.parse and JSON.stringify as a string with this prefix, which no user can know.
const tag = randomUUID();

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Like JSON.parse, but an integer that a number would round is a bigint. */
export function parse(text: string): Json {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  let inString = false;
  const tagged = text.replace(/\\.|"|-?\d[\d.eE+-]*/g, (token) => {
    if (token === '"') inString = !inString;
    return !inString && /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${tag}${token}"` : token;
  });
  return JSON.parse(tagged, (_, value: Json) =>
    typeof value === "string" && value.startsWith(tag) ? BigInt(value.slice(tag.length)) : value,
  );
}

export function stringify(document: Json): string {
  const tagged = JSON.stringify(document, (_, value: Json) => (typeof value === "bigint" ? tag + value : value));
  return tagged.replace(new RegExp(`"${tag}(-?\\d+)"`, "g"), "$1");
}

/** Yields the RFC 6902 patch that turns from into to. List items are compared by position. */
export function* diff(from: Json, to: Json, path = ""): Generator<Operation> {
  if (isObject(from) && isObject(to)) {
    for (const key of new Set([...Object.keys(from), ...Object.keys(to)])) {
      const child = `${path}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
      if (!Object.hasOwn(to, key)) yield { op: "remove", path: child };
      else if (!Object.hasOwn(from, key)) yield { op: "add", path: child, value: to[key] };
      else yield* diff(from[key], to[key], child);
    }
  } else if (Array.isArray(from) && Array.isArray(to)) {
    for (let i = from.length - 1; i >= to.length; i--) yield { op: "remove", path: `${path}/${i}` };
    for (const [i, value] of to.entries()) {
      if (i < from.length) yield* diff(from[i], value, `${path}/${i}`);
      else yield { op: "add", path: `${path}/${i}`, value };
    }
  } else if (from !== to) {
    yield { op: "replace", path, value: to };
  }
}
