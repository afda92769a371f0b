# Each history has the calls that failed open or refused, for one user and one object, with times in milliseconds.
# gotIn is how many of the first kind belong to writes that the gateway admitted. Both `admitgate why` and the
# documented jq command are held to it.
admitted:
  open: [{route: mutate, at: 0}]
  gotIn: 1
refused by a validator:
  open: [{route: mutate, at: 0}]
  refused: [{route: validate, at: 3}]
  gotIn: 0
refused by a replica with a slow clock:
  open: [{route: mutate, at: 0}]
  refused: [{route: validate, at: -40}]
  gotIn: 0
refused by a validator beside it:
  open: [{route: validate/a, at: 1}]
  refused: [{route: validate, at: 0}]
  gotIn: 0
failed open twice and refused:
  open: [{route: mutate, at: 0}, {route: validate/a, at: 2}]
  refused: [{route: validate, at: 2}]
  gotIn: 0
refused and then repaired:
  open: [{route: mutate, at: 0}, {route: mutate, at: 90}]
  refused: [{route: validate, at: 3}]
  gotIn: 1
refused before the outage:
  open: [{route: mutate, at: 5000}]
  refused: [{route: validate, at: 0}]
  gotIn: 1
refused long after the outage:
  open: [{route: mutate, at: 0}]
  refused: [{route: validate, at: 60000}]
  gotIn: 1
refused once the backend is back:
  open: [{route: validate, at: 0}]
  refused: [{route: validate, at: 500}]
  gotIn: 1
the next update is refused:
  open: [{route: mutate, at: 0, revision: "1"}]
  refused: [{route: validate, at: 50, revision: "2"}]
  gotIn: 1
one of two writes is refused twice:
  open: [{route: mutate, at: 0}, {route: mutate, at: 90}]
  refused: [{route: validate, at: 92}, {route: validate/a, at: 92}]
  gotIn: 1
