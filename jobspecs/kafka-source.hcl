# Serves a Kafka topic to queries. Set the brokers and the topic, apply, and then:
#
#   mantid job tail KafkaSource 'select * where status >= 500'
cluster "KafkaSource" {
  artifact = "builtin:kafka-source"

  parameters = {
    kafka.brokers = "127.0.0.1:9092"
    kafka.topic   = "events"
  }

  owner {
    description = "Serves a Kafka topic to queries"
  }

  sla {
    min = 1
  }

  stage "1" {
    scaling {
      max = 8
    }
  }
}
