# For the CONSUL_HTTP_TOKEN of a Prometheus that uses monitoring/prometheus.yml.

# Prometheus asks its agent for the datacenter.
agent_prefix "" {
  policy = "read"
}

# The masters.
service "mantid" {
  policy = "read"
}

# The workers.
service_prefix "mantid-" {
  policy = "read"
}

node_prefix "" {
  policy = "read"
}
