version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    exhaustive:
      default-signifies-exhaustive: true
      ignore-types: ['^syscall\.']
    errcheck:
      exclude-functions:
        # Deferred, on descriptors that were only read.
        - golang.org/x/sys/unix.Close
  exclusions:
    presets:
      - std-error-handling
    rules:
      # It does not read assembly.
      - {path: internal/boot/, linters: [unused]}
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
