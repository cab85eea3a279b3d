version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      locale: UK
      # Comments only: protocols and other people's APIs spell in US English.
      mode: restricted
      ignore-rules:
        - analyze
        - authorization
        - authorize
        - unauthorized
        - canceled
        - catalog
        - color
        - colors
        - license
        - sanitize
        - serialization
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    paths:
      - node_modules

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/patrolsync/patrolsync
  exclusions:
    paths:
      - node_modules

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
