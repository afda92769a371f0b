"""Turns functions into an admitgate backend.

A handler pairs a function with the requests that it wants, and `serve` runs any number of them. A function answers
with a Verdict. An exception is a failure, which the operator's failure policy may ignore: never use one to deny.
The log has the exception's type and stack, but not its text, which may quote the object.

The names below stay compatible. The package's modules are private.
"""

from admitgate._handler import Example, Handler, Match, mutator, validator
from admitgate._json import Object
from admitgate._request import Request
from admitgate._server import serve, serve_with_params
from admitgate._verdict import Finding, RuleError, Verdict, allow, deny, invalid

__all__ = [
    "Example",
    "Finding",
    "Handler",
    "Match",
    "Object",
    "Request",
    "RuleError",
    "Verdict",
    "allow",
    "deny",
    "invalid",
    "mutator",
    "serve",
    "serve_with_params",
    "validator",
]
