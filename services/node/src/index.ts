// Turns functions into an admitgate backend.
//
// A handler pairs a function with the requests that it wants, and serve runs any number of them. A function answers
// with a Verdict. An exception is a failure, which the operator's failure policy may ignore: never use one to deny.
export { type Example, type Handler, type Manifest, type Match, mutator, validator } from "./handler.js";
export type { Request } from "./request.js";
export { serve, type ServeOptions, serveWithParams } from "./server.js";
export { allow, deny, type Finding, invalid, RuleError, type Verdict } from "./verdict.js";
