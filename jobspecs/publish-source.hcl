# The Source Job that applications publish to, unless the stream map names another.
cluster "PublishSource" {
  artifact = "builtin:publish-source"

  owner {
    description = "Serves the events of publishing applications to queries"
  }

  sla {
    min = 1
  }

  stage "1" {
    count            = 2
    soft_constraints = ["UniqueHost"]

    resources {
      cores  = 0.5
      memory = 512
    }
  }
}
