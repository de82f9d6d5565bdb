# For the masters' CONSUL_HTTP_TOKEN.
#
#   consul acl policy create -name mantid-masters -rules @jobspecs/acl/consul-masters.policy.hcl
#   consul acl token create -policy-name mantid-masters

# Masters list themselves, and find each other.
service "mantid" {
  policy = "write"
}

node_prefix "" {
  policy = "read"
}

# The copy of the stream map. The second part is the installation's id.
key_prefix "mantid/mantid/" {
  policy = "write"
}
