version: "2"
run:
  build-tags: [conformance, nomsgpack, upgrade]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, importas, misspell, nolintlint, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      # Imports between the groups of docs/architecture.md point one way. Each rule lists what a group may use.
      rules:
        platform:
          list-mode: lax
          files: ["**/internal/platform/**", "!$test"]
          deny: &tenure [{pkg: github.com/tenure/tenure, desc: see the map in docs/architecture.md}]
          allow:
            - github.com/tenure/tenure/internal/platform
        access:
          list-mode: lax
          files: ["**/internal/access/**", "!$test"]
          deny: *tenure
          allow:
            - github.com/tenure/tenure/internal/platform
            - github.com/tenure/tenure/internal/access
        sdkcore:
          list-mode: lax
          files: ["**/internal/sdkcore/**", "!$test"]
          deny: *tenure
          allow:
            - github.com/tenure/tenure/internal/platform
            - github.com/tenure/tenure/internal/sdkcore
        op:
          list-mode: lax
          files: ["**/internal/op/**", "!$test"]
          deny: *tenure
          allow:
            - github.com/tenure/tenure/internal/platform
            - github.com/tenure/tenure/internal/access
            - github.com/tenure/tenure/internal/op
        runs:
          list-mode: lax
          files: ["**/internal/runs/**", "!$test"]
          deny: *tenure
          allow:
            - github.com/tenure/tenure/internal/platform
            - github.com/tenure/tenure/internal/access
            - github.com/tenure/tenure/internal/op
            - github.com/tenure/tenure/internal/sdkcore
            - github.com/tenure/tenure/internal/runs
            - github.com/tenure/tenure/workflows
            - github.com/tenure/tenure/sdk/go
        data:
          list-mode: lax
          files: ["**/internal/data/**", "!$test"]
          deny: *tenure
          allow:
            - github.com/tenure/tenure/internal/platform
            - github.com/tenure/tenure/internal/access
            - github.com/tenure/tenure/internal/op
            - github.com/tenure/tenure/internal/sdkcore
            - github.com/tenure/tenure/internal/runs
            - github.com/tenure/tenure/internal/data
            - github.com/tenure/tenure/sdk/go
        eval:
          list-mode: lax
          files: ["**/internal/eval/**", "!$test"]
          deny: *tenure
          allow:
            - github.com/tenure/tenure/internal/platform
            - github.com/tenure/tenure/internal/access
            - github.com/tenure/tenure/internal/op
            - github.com/tenure/tenure/internal/sdkcore
            - github.com/tenure/tenure/internal/runs
            - github.com/tenure/tenure/internal/eval
            - github.com/tenure/tenure/ledger
            - github.com/tenure/tenure/sdk/go
        admin:
          list-mode: lax
          files: ["**/internal/admin/**", "!$test"]
          deny: *tenure
          allow:
            - github.com/tenure/tenure/internal/platform
            - github.com/tenure/tenure/internal/access
            - github.com/tenure/tenure/internal/op
            - github.com/tenure/tenure/internal/sdkcore
            - github.com/tenure/tenure/internal/runs
            - github.com/tenure/tenure/internal/data
            - github.com/tenure/tenure/internal/admin
        go-sdk:
          list-mode: lax
          files: ["**/sdk/go/**", "!$test"]
          deny: *tenure
          allow:
            - github.com/tenure/tenure/internal/platform/problem
            - github.com/tenure/tenure/internal/sdkcore
        ledger:
          list-mode: lax
          files: ["**/ledger/*.go", "!$test"]
          deny: *tenure
          allow:
            - github.com/tenure/tenure/internal/platform
            - github.com/tenure/tenure/internal/access
            - github.com/tenure/tenure/internal/op
        workflows:
          list-mode: lax
          files: ["**/workflows/*.go", "!$test"]
          deny: *tenure
    importas:
      no-unaliased: true
      alias: [{pkg: github.com/go-json-experiment/json, alias: jsonv2}]
    revive:
      enable-default-rules: true
      rules:
        - name: dot-imports
          arguments: [{allowedPackages: [github.com/tenure/tenure/internal/test/testkit]}]
    staticcheck:
      dot-import-whitelist: [github.com/tenure/tenure/internal/test/testkit]
    misspell:
      ignore-rules: [cancelled, cancelling]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tenure/tenure]
