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
        policy:
          files: ["**/pkg/policy/**"]
          deny:
          - {pkg: k8s.io/client-go, desc: policy is pure}
          - {pkg: github.com/headroom/headroom/internal/kube, desc: policy is pure}
          - {pkg: github.com/headroom/headroom/pkg/scaler, desc: the scaler imports the policy}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/headroom/headroom]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
