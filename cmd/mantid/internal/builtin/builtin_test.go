package builtin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
)

func TestCheck_ValidatesParametersAndStages(t *testing.T) {
	const topic = "kafka.brokers=b:1|kafka.topic=t|"
	for _, c := range []struct {
		artifact   string
		stages     int
		parameters string
		expected   string // in the notes or the error
	}{
		{"mql", 1, "query=select a, count(*) window 1 group by a order by a", "[] <nil>"},
		{"mql", 2, "query=select * from a join b 1s on k", "one worker"},
		{"mql", 3, "query=select *", "cannot have 3 stages"},
		{"mql", 2, "", "parameter query is missing"},
		{"mql", 2, "query=select count(*)", "needs a window"},
		{"mql", 2, "query=select *|qurey=1", `no parameter "qurey"`},
		{"mql", 2, topic + "query=select *|target=A", "give one"},
		{"mql", 2, "query=select *|log=true|webhook=http://127.0.0.1:1", "give one"},
		{"mql", 2, "query=select *|kafka.sinkTopic=t", "kafka.brokers is missing"},
		{"kafka-source", 1, topic + "kafka.sasl=plain|kafka.user=u|kafka.password=f", "in clear"},
		{"kafka-source", 1, topic + "kafka.start=now", "earliest or latest"},
		{"kafka-source", 1, topic + "kafka.maxVersion=new", "expected a Kafka release"},
		{"kafka-source", 1, topic + "kafka.sessionTimeout=45ms", "1s or more"},
		{"kafka-source", 2, topic, "cannot have 2 stages"},
		{"synthetic", 3, "waitMs=0, 2.5", "[] <nil>"},
		{"synthetic", 1, "waitMs=1,1", "give it 2"},
		{"synthetic", 1, "rate=-1", "rate must be above 0"},
		{"synthetic", 1, "schedule=30s:5,10s:1", `schedule has "10s:1"`},
		{"synthetic", 1, "waitMs=soon", `waitMs has "soon"`},
		{"mql", 2, "query=select *|maxMemoryMB=0", "maxMemoryMB is 0"},
		{"mql", 2, topic + "query=select * from a join b 1s on k", "a Kafka topic is one"},
		{"mql", 2, "query=select *|servers=127.0.0.1:1", "servers.token is missing"},
		{"publish-source", 1, "rate=1", "other than mask have no effect"},
		{"publish-source", 2, "", "exactly one stage"},
		{"other", 1, "", "there is no builtin:other"},
	} {
		var parameters []api.Pair
		for pair := range strings.FieldsFuncSeq(c.parameters, func(r rune) bool { return r == '|' }) {
			name, value, _ := strings.Cut(pair, "=")
			parameters = append(parameters, api.Pair{Name: name, Value: value})
		}
		notes, err := Check("builtin:"+c.artifact, parameters, c.stages)
		if !strings.Contains(fmt.Sprint(notes, err), c.expected) {
			t.Errorf("%+v gave %v, %v", c, notes, err)
		}
	}
}
