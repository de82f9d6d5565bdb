# A task in any language, and beside it one that publishes its log of JSON lines:
#
#   nomad job run -var mantid=/usr/local/bin/mantid jobspecs/sidecar.nomad.hcl
#   mantid query --app web 'select status, count(*) as n window 5s group by status'
#
# Copy the task "publish" into your own group, and change "web" to your task's name.
# With TLS and tokens, first give the job its own:
#
#   nomad var put nomad/jobs/web ca=@ca.pem \
#     token=$(mantid operator token create web --role publish --app web)

variable "mantid" {
  description = "The path of the mantid program on the clients"
  default     = "/usr/local/bin/mantid"
}

variable "mantid_addr" {
  description = "The masters' addresses, comma-separated"
  default     = "127.0.0.1:8100"
}

variable "driver" {
  default = "exec"
}

job "web" {
  group "web" {
    task "web" {
      driver = var.driver
      leader = true

      config {
        command = "/bin/sh"
        args    = ["-c", "while :; do echo '{\"path\":\"/\",\"status\":200}'; sleep 0.1; done"]
      }

      resources {
        cpu    = 50
        memory = 32
      }
    }

    task "publish" {
      driver = var.driver

      lifecycle {
        hook    = "poststart"
        sidecar = true
      }

      # Time to read the log's last lines and to flush them.
      kill_timeout = "20s"

      # Nomad writes a task's output to NAME.stdout.0, .1 and so on, and may cut
      # a line between two. --follow-rotated reads on from one into the next.
      # It starts at the task's first line, and after a restart resumes from a
      # checkpoint in this task's local/ directory.
      config {
        command = var.mantid
        args = [
          "publish", "--app", "web", "--instance", "${NOMAD_SHORT_ALLOC_ID}", "--max-cpu", "0.25",
          "--follow-rotated", "${NOMAD_ALLOC_DIR}/logs/web.stdout",
        ]
      }

      template {
        destination = "secrets/mantid.env"
        env         = true
        once        = true
        data        = <<-EOT
          {{ $path := printf "nomad/jobs/%s" (env "NOMAD_JOB_ID") }}
          {{ if nomadVarExists $path }}{{ with nomadVar $path }}
          MANTID_TOKEN={{ .token.Value | toJSON }}
          MANTID_CA_CERT={{ .ca.Value | toJSON }}
          {{ end }}{{ end }}
        EOT
      }

      env {
        MANTID_ADDR = var.mantid_addr
      }

      resources {
        cpu    = 100
        memory = 128
      }
    }
  }
}
