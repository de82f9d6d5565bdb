# For the masters' NOMAD_TOKEN. Set NOMAD_NAMESPACE=mantid beside it, and keep other jobs out of that namespace.
#
#   nomad namespace apply mantid
#   nomad acl policy apply mantid-masters jobspecs/acl/nomad-masters.policy.hcl
#   nomad acl token create -name mantid-masters -policy mantid-masters
namespace "mantid" {
  capabilities = [
    "list-jobs",
    "read-job",        # allocations, evaluations and events
    "submit-job",      # register, plan, scale and stop
    "alloc-lifecycle", # replace one worker
    "read-logs",       # mantid job logs, and the last lines of a crash
  ]

  # Each job's credential. A job's own tasks read theirs with no policy.
  variables {
    path "nomad/jobs/*" {
      capabilities = ["read", "write", "destroy"]
    }
  }
}

# For Mantis's constraints, and for mantid doctor.
node {
  policy = "read"
}
