# A job that a cron starts: at 02:00 each night, a new one replaces the last.
cluster "NightlyLoad" {
  artifact = "builtin:synthetic"

  parameters {
    rate     = 100
    schedule = "1m:5000,10m:100"
  }

  owner {
    description = "Makes up a burst of events each night, for load tests"
  }

  cron {
    schedule = "0 0 2 * * ?"
    policy   = "keep_new"
  }

  stage "1" {
    resources {
      cores  = 0.25
      memory = 128
    }
  }
}
