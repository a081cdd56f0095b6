version: "2"
linters:
  enable: [bodyclose, depguard, errorlint, forbidigo, gocritic, misspell, modernize, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests drive the whole product, so they may import from any row.
      - { path: '(_test\.go|test/[^/]*\.go|^examples/.*)$', linters: [depguard] }
  settings:
    forbidigo:
      forbid:
        - { pattern: '^time\.Sleep$', msg: wait for an event or a context }
    depguard:
      # A folder imports only from the rows below its own: see docs/architecture.md.
      rules:
        server:
          files: ["${base-path}/server/**"]
          deny: [{ pkg: keel/cmd }]
        tools:
          files: ["${base-path}/tools/**"]
          deny: [{ pkg: keel/cmd }, { pkg: keel/server }]
        resources:
          files: ["${base-path}/resources/**"]
          deny: [{ pkg: keel/cmd }, { pkg: keel/server }, { pkg: keel/tools }]
        engine:
          files: ["${base-path}/engine/**"]
          deny: [{ pkg: keel/cmd }, { pkg: keel/server }, { pkg: keel/tools }, { pkg: keel/resources }, { pkg: keel/engine$ }]
        upgrade:
          files: ["${base-path}/engine/upgrade/**"]
          list-mode: lax
          allow: [keel/engine/upgrade, keel/engine/planning, keel/engine/app, keel/engine/extend, keel/engine/ledger, keel/engine/check, keel/engine/code, keel/engine/workspace]
          deny: [{ pkg: keel/engine }]
        planning:
          files: ["${base-path}/engine/planning/**"]
          list-mode: lax
          allow: [keel/engine/planning, keel/engine/app, keel/engine/extend, keel/engine/ledger, keel/engine/check, keel/engine/code, keel/engine/workspace]
          deny: [{ pkg: keel/engine }]
        app:
          files: ["${base-path}/engine/app/**"]
          list-mode: lax
          allow: [keel/engine/app, keel/engine/extend, keel/engine/ledger, keel/engine/check, keel/engine/code, keel/engine/workspace]
          deny: [{ pkg: keel/engine }]
        extend:
          files: ["${base-path}/engine/extend/**"]
          list-mode: lax
          allow: [keel/engine/extend, keel/engine/ledger, keel/engine/check, keel/engine/code, keel/engine/workspace]
          deny: [{ pkg: keel/engine }]
        ledger:
          files: ["${base-path}/engine/ledger/**"]
          list-mode: lax
          allow: [keel/engine/ledger, keel/engine/check, keel/engine/code, keel/engine/workspace]
          deny: [{ pkg: keel/engine }]
        check:
          files: ["${base-path}/engine/check/**"]
          list-mode: lax
          allow: [keel/engine/check, keel/engine/code, keel/engine/workspace]
          deny: [{ pkg: keel/engine }]
        code:
          files: ["${base-path}/engine/code/**"]
          list-mode: lax
          allow: [keel/engine/code, keel/engine/workspace]
          deny: [{ pkg: keel/engine }]
        workspace:
          files: ["${base-path}/engine/workspace/**"]
          list-mode: lax
          allow: [keel/engine/workspace]
          deny: [{ pkg: keel/engine }]
        turn:
          files: ["${base-path}/turn/**"]
          deny: [{ pkg: keel/cmd }, { pkg: keel/server }, { pkg: keel/tools }, { pkg: keel/resources }, { pkg: keel/engine }]
        api:
          files: ["${base-path}/turn/api/**", "${base-path}/turn/chat/**"]
          list-mode: lax
          allow: [keel/turn/api, keel/turn/chat, keel/turn/process]
          deny: [{ pkg: keel/turn }]
        process:
          files: ["${base-path}/turn/process/**"]
          list-mode: lax
          allow: [keel/turn/process, keel/store, keel/policy, keel/config]
          deny: [{ pkg: keel/ }]
        store:
          files: ["${base-path}/store/**"]
          list-mode: lax
          allow: [keel/store, keel/policy, keel/config]
          deny: [{ pkg: keel/ }]
        policy:
          files: ["${base-path}/policy/**"]
          list-mode: lax
          allow: [keel/policy, keel/config/pattern, keel/config/spelling]
          deny: [{ pkg: keel/ }, { pkg: os }, { pkg: net }]
        config:
          files: ["${base-path}/config/**"]
          list-mode: lax
          allow: [keel/config]
          deny: [{ pkg: keel/ }]
formatters:
  enable: [gofmt]
issues: { max-same-issues: 0, max-issues-per-linter: 0 }
