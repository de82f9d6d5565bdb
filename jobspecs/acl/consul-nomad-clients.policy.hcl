# For the Consul token of the Nomad clients that run workers.

# Nomad finds its agent.
agent_prefix "" {
  policy = "read"
}

# It lists workers.
service_prefix "mantid-" {
  policy = "write"
}

node_prefix "" {
  policy = "read"
}
