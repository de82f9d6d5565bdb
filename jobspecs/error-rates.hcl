# A standing query that scales itself. Read its rows with:
#
#   mantid job tail ErrorRates
cluster "ErrorRates" {
  artifact = "builtin:mql"

  parameters {
    query = "select service, count(*) as errors from stream window 10s where status >= 500 group by service"
  }

  owner {
    description = "Counts server errors by service, every 10 seconds"
  }

  sla {
    min = 1
  }

  # Reads from the Source Job, and pre-aggregates.
  stage "1" {
    scaling {
      max = 8
    }
  }

  # Owns the services.
  stage "2" {
    scaling {
      max      = 4
      cooldown = "2m"
    }
  }
}
