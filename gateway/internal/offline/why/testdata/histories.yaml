# Each history has the calls that failed open or refused, for one user and one name, with times in milliseconds.
# With `repeats`, it happens that many times, once a second. Each call that failed open must be listed, either as
# `admitted` or as `mayBeRefused`. Both `admitgate why` and the documented jq command are held to this.
admitted:
  open: [{route: mutate, at: 0}]
  admitted: 1
# This is one write that was refused, or a Pod that got in and its sibling, for which the mutator worked.
refused by a validator:
  open: [{route: mutate, at: 0}]
  refused: [{route: validate, at: 3}]
  mayBeRefused: 1
a sibling is refused much later:
  open: [{route: mutate, at: 0}]
  refused: [{route: validate, at: 30000}]
  mayBeRefused: 1
a sibling is refused by a mutator:
  open: [{route: validate, at: 0}]
  refused: [{route: mutate, at: 20}]
  admitted: 1
a sibling is refused by a later call to another validator:
  open: [{route: validate/a, at: 0}]
  refused: [{route: validate, at: 5000}]
  admitted: 1
refused by a replica with a slow clock:
  open: [{route: mutate, at: 0}]
  refused: [{route: validate, at: -40}]
  mayBeRefused: 1
refused by a validator beside it:
  open: [{route: validate/a, at: 1}]
  refused: [{route: validate, at: 0}]
  mayBeRefused: 1
failed open twice and refused:
  open: [{route: mutate, at: 0}, {route: validate/a, at: 2}]
  refused: [{route: validate, at: 2}]
  mayBeRefused: 2
reinvoked and refused by a validator:
  open: [{route: mutate, at: 0}, {route: mutate, at: 2000}]
  refused: [{route: validate, at: 2003}]
  mayBeRefused: 2
refused when it is reinvoked:
  open: [{route: mutate, at: 0}]
  refused: [{route: mutate, at: 10}]
  mayBeRefused: 1
refused and then repaired:
  open: [{route: mutate, at: 0}, {route: mutate, at: 9000}]
  refused: [{route: validate, at: 3}]
  admitted: 1
  mayBeRefused: 1
refused before the outage:
  open: [{route: mutate, at: 5000}]
  refused: [{route: validate, at: 0}]
  admitted: 1
refused long after the outage:
  open: [{route: mutate, at: 0}]
  refused: [{route: validate, at: 60000}]
  admitted: 1
refused once the backend is back:
  open: [{route: validate, at: 0}]
  refused: [{route: validate, at: 500}]
  admitted: 1
the next update is refused:
  open: [{route: mutate, at: 0, revision: "1"}]
  refused: [{route: validate, at: 50, revision: "2"}]
  admitted: 1
more retries are refused than an Event lists:
  open: [{route: mutate, at: 0}]
  refused: [{route: validate, at: 3}]
  repeats: 200
  mayBeRefused: 200
more writes get in than an Event lists:
  open: [{route: mutate, at: 0}]
  refused: [{route: validate, at: 600000}]
  repeats: 200
  admitted: 200
