// Package kafka connects jobs to Kafka, as a source and as a sink.
//
// [TopicParameters] lets whoever runs the job say where to read, and [Source] reads there:
//
//	topic := kafka.TopicParameters(j, false)
//	orders := j.From[order](kafka.Source(j, topic))
//	orders.Filter(isLarge).To(kafka.Sink(j, topic.Brokers, "large-orders"))
//
// A resize repeats no record. After a worker fails the job replays from its
// commits, so a sink gets each result at least once.
package kafka

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/mantid-io/mantid/job"
)

// Brokers is the connection settings of a Kafka cluster.
type Brokers struct {
	// Addrs are HOST:PORT. One is enough to find the rest.
	Addrs []string
	// TLS turns TLS on, and so does CAFile, which replaces the system's authorities.
	TLS    bool
	CAFile string
	// SASL is "", "plain" (only with TLS), "scram-sha-256" or "scram-sha-512".
	SASL string
	// User and Password are the SASL credentials.
	User, Password string
	// MaxVersion, such as "2.8", is the latest Kafka release whose protocol is used. If empty, that is negotiated.
	MaxVersion string
}

// BrokerParameters declares the parameters kafka.brokers, kafka.tls,
// kafka.caFile, kafka.maxVersion, kafka.sasl, kafka.user and kafka.password, which is secret by its name.
func BrokerParameters(j *job.Job) Brokers {
	return Brokers{
		Addrs:      j.List("kafka.brokers", "", "Kafka's brokers, as HOST:PORT separated by commas"),
		TLS:        j.Bool("kafka.tls", false, "connect to them with TLS"),
		CAFile:     j.String("kafka.caFile", "", "a PEM file of trusted authorities, on the workers; it turns TLS on"),
		SASL:       strings.ToLower(j.String("kafka.sasl", "", "plain, scram-sha-256 or scram-sha-512")),
		User:       j.String("kafka.user", "", "the SASL user"),
		Password:   j.String("kafka.password", "", "the SASL password"),
		MaxVersion: j.String("kafka.maxVersion", "", "the latest Kafka release whose protocol may be used, such as 2.8"),
	}
}

func (b Brokers) validate(j *job.Job, topic string) {
	switch {
	case len(b.Addrs) == 0:
		j.Errorf("parameter kafka.brokers is missing: name at least one broker, as HOST:PORT")
	case topic == "":
		j.Errorf("the Kafka topic is missing")
	case !slices.Contains([]string{"", "plain", "scram-sha-256", "scram-sha-512"}, b.SASL):
		j.Errorf("parameter kafka.sasl is %.40q: expected plain, scram-sha-256 or scram-sha-512", b.SASL)
	case (b.SASL == "") != (b.User == "") || (b.SASL == "") != (b.Password == ""):
		j.Errorf("parameters kafka.sasl, kafka.user and kafka.password go together")
	case b.MaxVersion != "" && kversion.FromString(b.MaxVersion) == nil:
		j.Errorf("parameter kafka.maxVersion is %.40q: expected a Kafka release, such as 2.8", b.MaxVersion)
	case b.SASL == "plain" && !b.TLS && b.CAFile == "":
		j.Errorf("SASL plain would send the password in clear: set kafka.tls, or use scram-sha-256")
	}
}

func (b Brokers) dial(extraOptions ...kgo.Opt) (*kgo.Client, error) {
	opts := append([]kgo.Opt{kgo.SeedBrokers(b.Addrs...), kgo.ClientID("mantid")}, extraOptions...)
	if b.TLS || b.CAFile != "" {
		config := &tls.Config{MinVersion: tls.VersionTLS12}
		if b.CAFile != "" {
			pem, err := os.ReadFile(b.CAFile)
			config.RootCAs = x509.NewCertPool()
			if !config.RootCAs.AppendCertsFromPEM(pem) {
				return nil, fmt.Errorf("kafka.caFile %s: %w", b.CAFile, cmp.Or(err, errors.New("it holds no PEM certificate")))
			}
		}
		opts = append(opts, kgo.DialTLSConfig(config))
	}
	if b.MaxVersion != "" {
		opts = append(opts, kgo.MaxVersions(kversion.FromString(b.MaxVersion)))
	}
	switch b.SASL {
	case "plain":
		opts = append(opts, kgo.SASL(plain.Auth{User: b.User, Pass: b.Password}.AsMechanism()))
	case "scram-sha-256":
		opts = append(opts, kgo.SASL(scram.Auth{User: b.User, Pass: b.Password}.AsSha256Mechanism()))
	case "scram-sha-512":
		opts = append(opts, kgo.SASL(scram.Auth{User: b.User, Pass: b.Password}.AsSha512Mechanism()))
	}
	return kgo.NewClient(opts...)
}
