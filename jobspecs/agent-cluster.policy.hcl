# A Nomad Autoscaler policy that sizes the clients on which Mantid's workers run.
# It needs a Prometheus APM named "prometheus" that scrapes the masters and the
# Nomad clients. Put it in the autoscaler's policy directory, and change the
# target to the plugin that adds machines where you run.
scaling "mantid_agents" {
  enabled = true
  min     = 3
  max     = 50

  policy {
    cooldown            = "5m"
    evaluation_interval = "30s"
    on_check_error      = "fail"

    # What is allocated plus what waits, against what exists. The largest wish
    # wins, so the cluster shrinks only if CPU and memory both allow it. 2000 is
    # the masters' --mhz-per-core; Nomad gives memory in MiB.
    check "cpu" {
      source = "prometheus"
      query  = "100 * (sum(nomad_client_allocated_cpu) + 2000 * max(mantid_unplaced_cpu_cores)) / sum(nomad_client_allocated_cpu + nomad_client_unallocated_cpu)"
      group  = "cpu"

      strategy "target-value" {
        target    = 75
        threshold = 0.1
      }
    }

    check "memory" {
      source = "prometheus"
      query  = "100 * (sum(nomad_client_allocated_memory) + max(mantid_unplaced_memory_bytes) / 1048576) / sum(nomad_client_allocated_memory + nomad_client_unallocated_memory)"

      strategy "target-value" {
        target    = 75
        threshold = 0.1
      }
    }

    # Workers also wait for bandwidth or disk, or because the free room is
    # scattered. Alone, this check would forbid shrinking while nothing waits;
    # in a group it has no say then.
    check "unplaced" {
      source = "prometheus"
      query  = "max(mantid_unplaced_workers)"
      group  = "cpu"

      strategy "threshold" {
        lower_bound           = 1
        within_bounds_trigger = 2
        delta                 = 1
      }
    }

    target "your-machines" {
      node_class          = "mantid"
      node_drain_deadline = "5m"
    }
  }
}
