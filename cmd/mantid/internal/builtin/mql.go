package builtin

import (
	"cmp"

	"github.com/mantid-io/mantid/consul"
	"github.com/mantid-io/mantid/internal/engine"
	"github.com/mantid-io/mantid/internal/jobbridge"
	"github.com/mantid-io/mantid/job"
	"github.com/mantid-io/mantid/job/kafka"
	"github.com/mantid-io/mantid/mql"
)

func declareMQL(j *job.Job) (notes []string) {
	text := j.Required("query", "the MQL query to run")
	topic := kafka.TopicParameters(j, false)
	servers := j.List("servers", "", "applications to read straight from, as HOST:PORT separated by commas")
	service := j.String("service", "", "the Consul service of such applications")
	consulAddr := j.String("consul", "", "the Consul agent's address; by default the worker's CONSUL_HTTP_ADDR")
	target := j.String("target", "", "the cluster to read from; by default the Source Job in the stream map")
	mask := declareMask(j)
	maxMiB := j.Int("maxMemoryMB", 128, "the most that a worker's open windows may hold")
	sink, maxRowBytes := declareSink(j, topic.Brokers)
	if text == "" {
		return nil
	}
	q, err := mql.Parse(text)
	if err == nil {
		err = q.CheckLive()
	}
	if err != nil {
		j.Errorf("parameter query: %w", err)
		return nil
	}
	sourceCount := min(len(topic.Name), 1) + min(len(servers), 1) + min(len(service), 1) + min(len(target), 1)
	if sourceCount > 1 {
		j.Errorf("parameters target, kafka.topic, servers and service each name a source: give one")
	}
	if maxMiB < 1 {
		j.Errorf("parameter maxMemoryMB is %d: expected 1 or more", maxMiB)
	}
	plan := mqlPlan{query: q, shape: q.Shape(), maxBytes: maxMiB << 20, maxRowBytes: maxRowBytes, budget: &memoryBudget{}}
	var source job.Source
	switch {
	case topic.Name != "" && q.Joins():
		j.Errorf("a join needs several streams, and a Kafka topic is one")
		return nil
	case topic.Name != "":
		source, plan.mask = kafka.Source(j, topic), mask
	case len(servers) > 0:
		source = job.Servers(j, text, job.Fixed(j, servers...))
	case service != "":
		client, err := consul.New(consul.Config{
			Addr: consulAddr, Token: j.String("consul.token", "", "a Consul token that may read the service"),
		})
		if err != nil {
			j.Errorf("parameter consul: %w", err)
			return nil
		}
		source = job.Servers(j, text, client.Service(service))
	default:
		source = jobbridge.NewAggregatingSource(j, q)
	}
	operators, note := plan.buildOperators()
	for i := range operators {
		operators[i].Stage = min(i+1, 2, cmp.Or(j.Stages, 2))
	}
	operators[len(operators)-1].ClosesWindows = plan.shape.Size > 0
	jobbridge.SetPipeline(j, source, sink, engine.Pipeline{
		Operators:       operators,
		Windows:         engine.Windows{Size: plan.shape.Size, Slide: plan.shape.Slide},
		HasCountWindows: plan.shape.Count > 0,
		MemoryLimit:     computeMemoryLimit(plan.maxBytes),
	})
	notes = q.Warnings()
	if note != "" {
		notes = append(notes, note)
	}
	return notes
}

// maxKafkaRowBytes leaves room for a row's key and id in a Kafka batch, whose default limit is 1,000,012 bytes.
const maxKafkaRowBytes = 990_000

// declareSink returns the job's sink, and the size of the largest row that can be delivered. Rows are always served
// over SSE too, where each is an event.
func declareSink(j *job.Job, brokers kafka.Brokers) (_ job.Sink, maxRowBytes int) {
	webhook := j.String("webhook", "", "a URL to post the rows to")
	topic := j.String("kafka.sinkTopic", "", "a topic to write the rows to")
	isLogged := j.Bool("log", false, "write the rows to the workers' logs")
	switch {
	case webhook != "" && topic != "" || isLogged && webhook+topic != "":
		j.Errorf("parameters webhook, kafka.sinkTopic and log each name a sink: give one")
	case topic != "":
		return kafka.Sink(j, brokers, topic), maxKafkaRowBytes
	case isLogged:
		return job.Log(j), mql.MaxEventBytes
	}
	return job.Webhook(j, webhook), mql.MaxEventBytes
}
