cluster "Refunds" {
  artifact    = "bin/refunds"
  version     = 1.10
  user        = "ops"
  node_pool   = "streams"
  datacenters = ["east", "west"]

  parameters = {
    kafka.topic = "refunds"
    "window"    = 20
    query       = <<-EOT
      select *
      where café = 1
    EOT
  }
  labels {
    team = "billing"
  }
  owner {
    name        = "On-call"
    team        = "billing"
    description = "Refunds by shop"
    email       = "billing@example.org"
    repo        = "billing/refunds"
  }
  principal {
    email = "billing@example.org"
    type  = "group"
  }
  sla {
    min = 1
    max = 2
  }
  migrate {
    percent  = 50
    interval = "10s"
  }

  stage "1" {
    count            = 3
    hard_constraints = ["UniqueHost"]
    soft_constraints = ["ZoneBalance"]
    resources {
      cores   = 1.5
      memory  = 768
      disk    = 200
      network = 64
    }
    constraint {
      attribute = "${meta.rack}"
      operator  = "!="
      value     = "r1"
    }
    scaling {
      min            = 2
      max            = 9
      increment      = 3
      decrement      = 2
      cooldown       = "4m"
      enabled        = true
      recommend_only = true
      strategy "UserDefined" {
        metric           = "open"
        scale_down_below = 25
        scale_up_above   = 70
        rolling {
          count = 4
          of    = 6
        }
      }
      strategy "mine" {
        reason = "Plugin"
        config = { limits = { top = [1, 2] }, on = true }
      }
    }
  }
  stage "2" {
    scalable             = false
    container_attributes = { a = "b" }
  }

  rule "month end" {
    schedule = "0 30 7 L * ?"
    duration = "3h"
    stage "1" {
      count = 8
    }
  }
}
