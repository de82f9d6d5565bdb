# Three Mantid masters, which keep their state on host volumes and find each other in Consul.
#
#   nomad job run -var binary_url=https://files.example.com/mantid \
#     -var binary_sha256=$(sha256sum <bin/mantid | cut -c-64) jobspecs/masters.nomad.hcl
#
# It needs the host volumes "mantid[0]", "mantid[1]" and "mantid[2]", which the
# user nobody can write to, and the keys of "mantid operator init" in the variable
# nomad/jobs/mantid. docs/operating.md shows how to make both.

variable "binary_url" {
  description = "Where Nomad downloads the mantid binary."
  type        = string
}

variable "binary_sha256" {
  description = "The binary's SHA-256, in hexadecimal."
  type        = string
}

variable "plugins_url" {
  description = "Where Nomad downloads a .tar.gz of scaling plugins, if there are any. A bare file would not be executable."
  type        = string
  default     = ""
}

variable "plugins_sha256" {
  description = "That archive's SHA-256, in hexadecimal."
  type        = string
  default     = ""
}

variable "http_port" {
  description = "The API port of m0. Those of m1 and m2 follow it."
  type        = number
  default     = 8100
}

variable "raft_port" {
  description = "The Raft port of m0. Those of m1 and m2 follow it. Keep it from run to run."
  type        = number
  default     = 8110
}

variable "nomad_addr" {
  type    = string
  default = "http://127.0.0.1:4646"
}

variable "consul_addr" {
  type    = string
  default = "127.0.0.1:8500"
}

variable "workers_namespace" {
  description = "Where workers run. Run this job in another, since the masters' token can read that one's variables."
  type        = string
  default     = "mantid"
}

locals {
  masters = 3
}

# The id must not start with "mantid-", which marks the jobs that masters manage.
job "mantid" {
  group "masters" {
    count = local.masters

    # One at a time, so that an upgrade keeps a majority.
    update {
      max_parallel     = 1
      min_healthy_time = "10s"
    }

    volume "data" {
      type      = "host"
      source    = "mantid"
      per_alloc = true
    }

    restart {
      attempts = 10
      interval = "1m"
      delay    = "1s"
      mode     = "delay"
    }

    task "master" {
      driver = "exec"

      config {
        command = "local/mantid"
        args    = concat(["server", "--config", "local/server.hcl"], var.plugins_url == "" ? [] : ["--plugin-dir", "local/plugins"])
      }

      artifact {
        source      = var.binary_url
        destination = "local/mantid"
        mode        = "file"

        options {
          checksum = "sha256:${var.binary_sha256}"
        }
      }

      dynamic "artifact" {
        for_each = compact([var.plugins_url])

        content {
          source      = artifact.value
          destination = "local/plugins"

          options {
            checksum = "sha256:${var.plugins_sha256}"
          }
        }
      }

      volume_mount {
        volume      = "data"
        destination = "/data"
      }

      # The name and the ports go with the index, as the volume does. Nomad can
      # reserve only the same port for all of a group, so it reserves none.
      template {
        destination = "local/server.hcl"
        once        = true
        data        = <<-EOT
          {{ $index := env "NOMAD_ALLOC_INDEX" | parseInt }}
          {{ $host := env "attr.unique.network.ip-address" }}
          {{ if $host | regexMatch ":" }}{{ $host = printf "[%s]" $host }}{{ end }}
          security-dir     = "/secrets/security"
          node-id          = "m{{ $index }}"
          data-dir         = "/data"
          http             = "{{ $host }}:{{ add ${var.http_port} $index }}"
          raft             = "{{ $host }}:{{ add ${var.raft_port} $index }}"
          bootstrap-expect = ${local.masters}
        EOT
      }

      # Each is read once, or Nomad would kill the masters when its own servers are long away.
      dynamic "template" {
        for_each = ["ca.pem", "issuer.pem", "master.pem", "secret.key", "admin.sha256"]

        content {
          destination = "secrets/security/${template.value}"
          data        = "{{ with nomadVar \"nomad/jobs/mantid\" }}{{ .${replace(template.value, ".", "_")} }}{{ end }}"
          once        = true
          perms       = "0600"
          uid         = 65534
        }
      }

      # NOMAD_TOKEN, CONSUL_HTTP_TOKEN and any other item whose name is in capitals.
      template {
        destination = "secrets/tokens.env"
        env         = true
        once        = true
        data        = <<-EOT
          {{ with nomadVar "nomad/jobs/mantid" }}{{ range .Tuples }}{{ if eq .K (toUpper .K) }}
          {{ .K }}={{ .V | toJSON }}
          {{ end }}{{ end }}{{ end }}
        EOT
      }

      env {
        NOMAD_ADDR       = var.nomad_addr
        NOMAD_NAMESPACE  = var.workers_namespace
        CONSUL_HTTP_ADDR = var.consul_addr
      }

      resources {
        cpu    = 500
        memory = 512
      }
    }
  }
}
