version: "2"

linters:
  default: standard
  enable:
    - depguard
  settings:
    depguard:
      # The layers of docs/architecture.md. A new package in internal/ is in the lowest, until a rule leaves it out.
      rules:
        api:
          list-mode: lax
          files: ["!$test", "${config-path}/engine/**", "${config-path}/inventory/**"]
          allow:
            - github.com/spray/spray/engine
            - github.com/spray/spray/inventory
            - github.com/spray/spray/internal/localfile
            - github.com/spray/spray/internal/shellwords
          deny:
            - {pkg: github.com/spray/spray, desc: the Go API knows nothing of Kubernetes}
        engine:
          list-mode: lax
          files: ["!$test", "${config-path}/engine/**"]
          deny:
            - {pkg: github.com/spray/spray/inventory, desc: the engine needs no inventory}
        no-role:
          list-mode: lax
          files: ["!$test", "${config-path}/internal/**", "!${config-path}/internal/cli/**"]
          deny:
            - {pkg: github.com/spray/spray/playbooks, desc: only cli calls playbooks and roles}
            - {pkg: github.com/spray/spray/roles, desc: only cli calls playbooks and roles}
            - {pkg: github.com/spray/spray/internal/cli, desc: only cli calls playbooks and roles}
        cli:
          list-mode: lax
          files: ["!$test", "${config-path}/internal/cli/**"]
          deny:
            - {pkg: github.com/spray/spray/roles/, desc: cli starts a playbook}
        playbooks:
          list-mode: lax
          files: ["!$test", "${config-path}/playbooks/**"]
          deny:
            - {pkg: github.com/spray/spray/internal/cli, desc: cli calls playbooks}
        roles:
          list-mode: lax
          files: ["!$test", "${config-path}/roles/**"]
          deny:
            - {pkg: github.com/spray/spray/playbooks, desc: a role only adds to a graph}
            - {pkg: github.com/spray/spray/internal/run, desc: a role only adds to a graph}
            - {pkg: github.com/spray/spray/internal/ui, desc: a role only adds to a graph}
            - {pkg: github.com/spray/spray/internal/cli, desc: a role only adds to a graph}
        below-run:
          list-mode: lax
          files: ["!$test", "${config-path}/internal/**", "!${config-path}/internal/cli/**", "!${config-path}/internal/run/**"]
          deny:
            - {pkg: github.com/spray/spray/internal/run, desc: only run and what is above it use these}
            - {pkg: github.com/spray/spray/internal/ui, desc: only run and what is above it use these}
        graph:
          list-mode: lax
          files: ["!$test", "${config-path}/internal/graph/**"]
          deny:
            - {pkg: github.com/spray/spray/internal/health, desc: it is above graph}
            - {pkg: github.com/spray/spray/internal/supply, desc: it is above graph}
        below-graph:
          list-mode: lax
          files: ["!$test", "${config-path}/internal/**", "!${config-path}/internal/cli/**", "!${config-path}/internal/run/**", "!${config-path}/internal/graph/**", "!${config-path}/internal/health/**", "!${config-path}/internal/supply/**"]
          deny:
            - {pkg: github.com/spray/spray/internal/graph, desc: it is above survey}
            - {pkg: github.com/spray/spray/internal/health, desc: it is above survey}
            - {pkg: github.com/spray/spray/internal/supply, desc: it is above survey}
        below-survey:
          list-mode: lax
          files: ["!$test", "${config-path}/internal/**", "!${config-path}/internal/cli/**", "!${config-path}/internal/run/**", "!${config-path}/internal/graph/**", "!${config-path}/internal/health/**", "!${config-path}/internal/supply/**", "!${config-path}/internal/survey/**"]
          deny:
            - {pkg: github.com/spray/spray/internal/survey, desc: it is above the clients}
        below-clients:
          list-mode: lax
          files: ["!$test", "${config-path}/internal/**", "!${config-path}/internal/cli/**", "!${config-path}/internal/run/**", "!${config-path}/internal/graph/**", "!${config-path}/internal/health/**", "!${config-path}/internal/supply/**", "!${config-path}/internal/survey/**"]
          deny:
            - {pkg: github.com/spray/spray/internal/kube$, desc: it is above spec}
            - {pkg: github.com/spray/spray/internal/etcdclient, desc: it is above spec}
        below-spec:
          list-mode: lax
          files: ["!$test", "${config-path}/internal/**", "!${config-path}/internal/cli/**", "!${config-path}/internal/run/**", "!${config-path}/internal/graph/**", "!${config-path}/internal/health/**", "!${config-path}/internal/supply/**", "!${config-path}/internal/survey/**", "!${config-path}/internal/kube/**", "!${config-path}/internal/artifact/**", "!${config-path}/internal/drift/**", "!${config-path}/internal/upgradeplan/**"]
          deny:
            - {pkg: github.com/spray/spray/internal/spec, desc: it is above vars}
        below-vars:
          list-mode: lax
          files: ["!$test", "${config-path}/internal/**", "!${config-path}/internal/cli/**", "!${config-path}/internal/spec/**", "!${config-path}/internal/vars/**"]
          deny:
            - {pkg: github.com/spray/spray/inventory, desc: only spec and vars read the inventory}

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
