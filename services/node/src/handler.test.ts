import assert from "node:assert/strict";
import { test } from "node:test";
import { allow, invalid, type Match, serve, validator } from "./index.js";
import { decodeParams } from "./params.js";

test("a match that could never match is refused", () => {
  const pods = { version: "v1", resources: ["pods"] };
  const faults: [object, RegExp][] = [
    [{ group: "core" }, /not a group/],
    [{ version: undefined }, /not a version/],
    [{ resources: ["Pod"] }, /lower-case plural/],
    [{ resources: "pods" }, /list of resources/],
    [{ operations: ["PATCH"] }, /not one of CREATE/],
    [{ operation: ["DELETE"] }, /no field "operation"/],
  ];
  for (const [fault, message] of faults) assert.throws(() => validator({ ...pods, ...fault } as Match, allow), message);
});

test("faults that are not a plain object do not allow", () => {
  assert.throws(() => invalid(new Map([["spec", "is wrong"]]) as never), TypeError);
});

test("params have the fields and types of their defaults", () => {
  const defaults = { names: ["a"], limit: 1, free: undefined };
  assert.deepEqual(decodeParams(defaults, `{"limit":2,"free":"x"}`), { names: ["a"], limit: 2, free: "x" });
  assert.throws(() => decodeParams(defaults, `{"names":"a"}`), /params.names: must be a list/);
  assert.throws(() => decodeParams(defaults, `{"limit":null}`), /params.limit: must be a number/);
  assert.throws(() => decodeParams(defaults, `{"toString":1}`), /unknown field "toString"/);
});

test("serve refuses what is neither a handler nor options", () => {
  const handler = validator({ version: "v1", resources: ["pods"] }, allow);
  assert.throws(() => serve([handler] as never, handler), /must be a handler/);
  assert.throws(() => serve(allow as never, handler), /must be a handler/);
  assert.throws(() => serve({ reuseAnswers: 1 } as never, handler), /no field "reuseAnswers"/);
  assert.throws(() => serve({ reuseAnswersMs: "1m" } as never, handler), /whole number of milliseconds/);
});
