import assert from "node:assert/strict";
import { test } from "node:test";
import { diff, parse, stringify } from "./json";

test("large integers stay exact, and digits in a string stay text", () => {
  const text = String.raw`{"a":[9007199254740993,-9223372036854775808,0.1234567890123456],"b":"\"9007199254740993\\"}`;
  assert.equal(stringify(parse(text)), text);
});

test("the diff escapes keys, shortens lists from the end, and sees the last digit", () => {
  const patch = diff(parse(`{"l":[1,2,3],"n":9007199254740992,"x":1}`), parse(`{"l":[1],"n":9007199254740993,"a/~":2}`));
  assert.deepEqual(Array.from(patch), [
    { op: "remove", path: "/l/2" },
    { op: "remove", path: "/l/1" },
    { op: "replace", path: "/n", value: 9007199254740993n },
    { op: "remove", path: "/x" },
    { op: "add", path: "/a~1~0", value: 2 },
  ]);
});
