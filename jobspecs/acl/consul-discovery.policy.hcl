# For the CONSUL_HTTP_TOKEN of applications and commands that find workers in Consul.

service_prefix "mantid-" {
  policy = "read"
}

node_prefix "" {
  policy = "read"
}

# The second part is the installation's id.
key "mantid/mantid/stream-map" {
  policy = "read"
}
