version: "2"
run:
  build-tags: [integration]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, nilerr, revive, unconvert, unparam, usestdlibvars]
  settings:
    depguard:
      rules:
        # The layers, from the bottom. docs/architecture.md has the diagram.
        base:
          files:
            - "**/internal/{auth,authority,backoff,broadcast,connlimit,httpjson,humanize,marker,plainhcl,suggest,varint,watermark,window,wire,workload}/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/mantid-io/mantid/internal/auth
            - github.com/mantid-io/mantid/internal/authority
            - github.com/mantid-io/mantid/internal/backoff
            - github.com/mantid-io/mantid/internal/broadcast
            - github.com/mantid-io/mantid/internal/connlimit
            - github.com/mantid-io/mantid/internal/httpjson
            - github.com/mantid-io/mantid/internal/humanize
            - github.com/mantid-io/mantid/internal/plainhcl
            - github.com/mantid-io/mantid/internal/suggest
            - github.com/mantid-io/mantid/internal/varint
            - github.com/mantid-io/mantid/internal/watermark
            - github.com/mantid-io/mantid/internal/window
            - github.com/mantid-io/mantid/internal/wire
            - github.com/mantid-io/mantid/internal/workload
          deny:
            - {pkg: github.com/mantid-io/mantid, desc: "a base package imports only base packages"}
        api:
          files:
            - "**/api/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/mantid-io/mantid/internal/auth
            - github.com/mantid-io/mantid/internal/backoff
            - github.com/mantid-io/mantid/internal/humanize
            - github.com/mantid-io/mantid/internal/wire
          deny:
            - {pkg: github.com/mantid-io/mantid, desc: "api imports only base packages"}
        mql:
          files:
            - "**/mql/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/mantid-io/mantid/mql
            - github.com/mantid-io/mantid/internal/marker
            - github.com/mantid-io/mantid/internal/suggest
            - github.com/mantid-io/mantid/internal/varint
            - github.com/mantid-io/mantid/internal/window
          deny:
            - {pkg: github.com/mantid-io/mantid, desc: "mql imports only base packages"}
        mql-is-pure:
          files:
            - "**/mql/**"
            - "!$test"
          deny:
            - {pkg: os, desc: "mql does no I/O"}
            - {pkg: net$, desc: "mql does no I/O"}
            - {pkg: net/http, desc: "mql does no I/O"}
        shared:
          files:
            - "**/internal/{broker,capability,clusterdef,deploy,discovery,engine,inherit,jobfile,live,redact,schedule,scheduler,subscriber,worker,workerapi}/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/mantid-io/mantid/api
            - github.com/mantid-io/mantid/mql
            - github.com/mantid-io/mantid/internal
          deny:
            - {pkg: github.com/mantid-io/mantid, desc: "a shared package imports only api, mql and other shared or base packages"}
        publish:
          files: ["**/publish/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/mantid-io/mantid/api
            - github.com/mantid-io/mantid/mql
            - github.com/mantid-io/mantid/internal/auth
            - github.com/mantid-io/mantid/internal/backoff
            - github.com/mantid-io/mantid/internal/broadcast
            - github.com/mantid-io/mantid/internal/discovery
            - github.com/mantid-io/mantid/internal/suggest
            - github.com/mantid-io/mantid/internal/wire
        sdk:
          files:
            - "**/job/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/mantid-io/mantid/api
            - github.com/mantid-io/mantid/mql
            - github.com/mantid-io/mantid/job
            - github.com/mantid-io/mantid/internal
          deny:
            - {pkg: github.com/mantid-io/mantid, desc: "the SDK knows nothing of the masters or of publish"}
        adapters:
          files:
            - "**/{raftstore,nomad,consul}/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/mantid-io/mantid/api
            - github.com/mantid-io/mantid/internal
          deny:
            - {pkg: github.com/mantid-io/mantid, desc: "an adapter knows nothing of the masters or of another adapter"}
        raftstore:
          files:
            - "**/raftstore/**"
            - "!$test"
          deny:
            - {pkg: net/http, desc: "raftstore returns its own errors; master/httpapi maps them to statuses"}
        autoscaler:
          files:
            - "**/{autoscaler,plugins}/**"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/mantid-io/mantid/api
            - github.com/mantid-io/mantid/autoscaler
            - github.com/mantid-io/mantid/plugins
            - github.com/mantid-io/mantid/internal/backoff
            - github.com/mantid-io/mantid/internal/broadcast
          deny:
            - {pkg: github.com/mantid-io/mantid, desc: "the autoscaler and plugins import only api and each other"}
        master:
          files:
            - "**/master/**"
            - "!$test"
          deny:
            - {pkg: github.com/mantid-io/mantid/nomad, desc: "the masters use Nomad and Consul through interfaces, and run no data plane"}
            - {pkg: github.com/mantid-io/mantid/consul, desc: "the masters use Nomad and Consul through interfaces, and run no data plane"}
            - {pkg: github.com/mantid-io/mantid/job, desc: "the masters use Nomad and Consul through interfaces, and run no data plane"}
            - {pkg: github.com/mantid-io/mantid/publish, desc: "the masters use Nomad and Consul through interfaces, and run no data plane"}
            - {pkg: github.com/mantid-io/mantid/internal/engine, desc: "the masters use Nomad and Consul through interfaces, and run no data plane"}
            - {pkg: github.com/mantid-io/mantid/internal/broker, desc: "the masters use Nomad and Consul through interfaces, and run no data plane"}
        # The console is a client of the API, which the binary passes to the master.
        master-plans-nothing:
          files:
            - "**/master/**"
            - "!**/master/console/**"
            - "!$test"
          deny:
            - {pkg: github.com/mantid-io/mantid/internal/deploy, desc: "the masters do not import client-side planning"}
            - {pkg: github.com/mantid-io/mantid/internal/jobfile, desc: "the masters do not import client-side planning"}
            - {pkg: github.com/mantid-io/mantid/master/console, desc: "the masters do not import client-side planning"}
        master-http:
          files:
            - "**/master/{admission,artifacts,leader,membership,reconcile,scaling,security,streams}/**"
            - "!$test"
          deny:
            - {pkg: github.com/mantid-io/mantid/master/httpapi, desc: "httpapi calls the other components, and not the reverse"}
        test-harnesses:
          files:
            - "$all"
            - "!**/internal/testing/**"
            - "!**/e2e/**"
            - "!**/bench/**"
            - "!$test"
          deny:
            - {pkg: github.com/mantid-io/mantid/internal/testing, desc: "only tests use the test harnesses"}
        nomad-api:
          files:
            - "$all"
            - "!**/nomad/**"
            - "!**/internal/testing/testcluster/**"
            - "!$test"
          deny:
            - {pkg: github.com/hashicorp/nomad/api, desc: "only package nomad calls Nomad"}
        consul-api:
          files:
            - "$all"
            - "!**/consul/**"
            - "!**/internal/testing/testcluster/**"
            - "!$test"
          deny:
            - {pkg: github.com/hashicorp/consul/api, desc: "only package consul calls Consul"}
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
