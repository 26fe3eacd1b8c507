version: v2
modules:
  - path: rpc/proto
  - path: fsm/proto
  - path: agent/proto
lint:
  use: [STANDARD, COMMENTS]
breaking:
  use: [FILE]
