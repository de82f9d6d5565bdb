# Finds Mantid's masters and workers in Consul. Copy ca.pem beside this file, and make the token with:
#   mantid operator token create prometheus --role publish --app none > prometheus.token
# If Consul has ACLs, start Prometheus with a CONSUL_HTTP_TOKEN of jobspecs/acl/consul-prometheus.policy.hcl.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: mantid-master
    scheme: https
    authorization: { credentials_file: prometheus.token }
    tls_config: { ca_file: ca.pem, server_name: master.mantid }
    consul_sd_configs:
      - { server: "127.0.0.1:8500", services: [mantid] }
    relabel_configs:
      - { source_labels: [__meta_consul_service_metadata_installation], target_label: installation }

  - job_name: mantid-worker
    scheme: https
    authorization: { credentials_file: prometheus.token }
    tls_config: { ca_file: ca.pem, server_name: worker.mantid }
    consul_sd_configs:
      - { server: "127.0.0.1:8500" }
    relabel_configs:
      - { source_labels: [__meta_consul_service, __meta_consul_service_metadata_job_id], regex: "mantid-.+;.+", action: keep }
      - { regex: "__meta_consul_service_metadata_(installation|cluster|job_id|stage)", action: labelmap }
