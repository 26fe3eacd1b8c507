version: "2"

run:
  tests: true
  build-tags: [grpcnotrace, root, traces, clients, sites, install, upgrade, faults, model, hardware, machines, slurm, containers, rest]

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - predeclared
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      # A command can do nothing useful about a terminal that it cannot write to.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    misspell:
      # A key of PMI-2.
      ignore-rules: [thrid]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    rules:
      # Closing what was only read, or what a test made, has no error to act on.
      - linters: [errcheck]
        source: '^\s*defer .*\.Close\(\)$'

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/quorate/quorate]
  exclusions:
    generated: strict

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
