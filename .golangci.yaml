version: "2"
run:
  build-tags: [e2e]
  timeout: 20m
linters:
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      rules:
        # The layers of docs/architecture.md. Imports point down only.
        base:
          files: ["**/pkg/apis/**", "**/pkg/policy/**", "**/internal/base/**"]
          list-mode: lax
          allow: [github.com/headroom/headroom/pkg/apis, github.com/headroom/headroom/pkg/policy, github.com/headroom/headroom/internal/base]
          deny:
          - {pkg: github.com/headroom/headroom, desc: the base imports no other layer}
        core:
          files: ["**/internal/decide/**", "**/internal/ledger/**"]
          list-mode: lax
          allow: [github.com/headroom/headroom/pkg/apis, github.com/headroom/headroom/pkg/policy, github.com/headroom/headroom/internal/base, github.com/headroom/headroom/internal/ledger]
          deny:
          - {pkg: github.com/headroom/headroom, desc: the core imports only the base}
        pure:
          files: ["**/pkg/policy/**", "**/internal/decide/**", "**/internal/ledger/**"]
          deny:
          - {pkg: k8s.io/client-go, desc: policy and the core have no client}
          - {pkg: sync, desc: policy and the core have no lock}
          - {pkg: go.uber.org/zap, desc: policy and the core have no logger}
        below-commands:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/test/**"]
          deny:
          - {pkg: github.com/headroom/headroom/internal/cli, desc: only commands import it}
        released:
          files: ["**/internal/**", "**/cmd/**", "!**/test/**"]
          deny:
          - {pkg: github.com/headroom/headroom/pkg/scaler, desc: it is there for other programs}
          - {pkg: github.com/headroom/headroom/pkg/reconciler, desc: it is there for other programs}
          - {pkg: github.com/headroom/headroom/pkg/simulator, desc: it is there for other programs}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/headroom/headroom]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
