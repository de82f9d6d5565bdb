package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/mantid-io/mantid/internal/testing/testmem"
	"github.com/mantid-io/mantid/internal/wire"
)

// formatMembers returns n of them, each with a key of its own.
func formatMembers(n int, value string) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprintf(`"k%d":%s`, i, value)
	}
	return strings.Join(list, ",")
}

func TestDecode_BoundsMemory(t *testing.T) {
	stage := func(key, content string) string {
		return `{"jobDefinition":{"name":"A","url":"builtin:mql","schedulingInfo":{"stages":{"` + key + `":{` + content +
			`}}}}}`
	}
	const machine = `"numberOfInstances":1,"machineDefinition":{"cpuCores":1,"memoryMB":10},`
	for _, c := range []struct{ name, body, expected string }{
		{"many values", stage("1", `"constraints":[`+strings.Repeat("{},", 300_000)+"{}]"), "over the limit of 65536 values"},
		{"many levels", strings.Repeat(`{"a":`, 9000) + "1" + strings.Repeat("}", 9000), "over the limit of 64 levels"},
		{
			"a long key over many others", stage("1"+strings.Repeat(" ", 100_000), formatMembers(5000, "0")),
			"numberOfInstances",
		},
		{
			"costly patterns",
			stage("1",
				machine+`"constraints":[`+strings.Repeat(
					`{"attribute":"${meta.a}","operator":"regexp","value":"`+strings.Repeat("a{1000}", 140)+`"},`, 50)+"{}]"),
			"constraints[50]",
		},
	} {
		testmem.AtMost(t, 16<<20, c.name, func() {
			var def ClusterDefinition
			_, err := Decode([]byte(c.body), &def)
			if err == nil {
				err = def.Validate()
			}
			expectBadRequest(t, err, c.expected)
		})
	}
}

func TestStreamMap_MustFitInConsul(t *testing.T) {
	for expected, body := range map[string]string{
		"over the limit of 256 bytes": `{"mappings":{"` + strings.Repeat("a", 257) + `":{"s":"C"}}}`,
		"over the limit of 512000":    `{"mappings":{"a":{` + formatMembers(6000, `"`+strings.Repeat("C", 100)+`"`) + `}}}`,
	} {
		var m StreamMap
		if _, err := Decode([]byte(body), &m); err != nil {
			t.Fatal(err)
		}
		expectBadRequest(t, m.Validate(), expected)
	}
}

func TestReceiver_RejectsAnEndlessLine(t *testing.T) {
	testmem.AtMost(t, 4*maxTailLine, "an endless line", func() {
		err := (Receiver{}).read(io.MultiReader(strings.NewReader("data: "), testmem.Endless('x')))
		if !strings.Contains(fmt.Sprint(err), "over the limit") {
			t.Errorf("got %v", err)
		}
	})
}

func TestReceiver_DeliversOnlyCompleteRowsInOrder(t *testing.T) {
	var out, included strings.Builder
	err := Receiver{
		Row:    func(row []byte) error { included.Write(row); return nil },
		Flush:  func() error { out.WriteString(included.String()); included.Reset(); return nil },
		Notice: func(text string) { out.WriteString(text) },
	}.read(io.MultiReader(strings.NewReader("data: {}\n\n: lost\n\ndata: [1]\n\ndata: {\"n\":12"),
		iotest.ErrReader(io.ErrUnexpectedEOF)))
	if out.String() != "{}lost[1]" || included.Len() > 0 || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q, with %q held back, and %v", &out, &included, err)
	}
}

// No notice or status can pass for an event, and no bytes make the reader panic.
func FuzzEvents(f *testing.F) {
	f.Add([]byte(`{"a":": "}`), "lost\n\ndata: 1\r")
	f.Add([]byte("event: status\ndata: {}\n\n: x"), "")
	f.Fuzz(func(t *testing.T, event []byte, notice string) {
		var got []string
		read := func(stream []byte) error {
			got = nil
			return Receiver{
				Row: func(e []byte) error { got = append(got, string(e)); return nil }, Notice: func(string) {},
				Status: func(Completeness) {},
			}.read(bytes.NewReader(stream))
		}
		_ = read(event)
		if bytes.ContainsAny(event, "\r\n") {
			return
		}
		err := read(wire.AppendData(wire.AppendStatus(wire.AppendComment(nil, notice), event), event))
		if err != nil || !slices.Equal(got, []string{string(event)}) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

// checkRoundTrip is what FuzzDecode demands, for the other bodies.
func checkRoundTrip[T interface{ Validate() error }](t *testing.T, data []byte) {
	var body, again T
	if _, err := Decode(data, &body); err != nil {
		expectBadRequest(t, err, "")
		return
	}
	if err := body.Validate(); err != nil {
		expectBadRequest(t, err, "")
		return
	}
	first, _ := json.Marshal(body)
	_, err := Decode(first, &again)
	if second, _ := json.Marshal(again); err != nil || again.Validate() != nil || !bytes.Equal(first, second) {
		t.Errorf("as a %T, %s came back as %s, %v", body, first, second, err)
	}
}

func FuzzRequests(f *testing.F) {
	for _, seed := range []string{
		`{"name":"A","jobSla":{"durationType":"Transient"},"parameters":[{"name":"a","value":1}],"labels":[{"name":"a"}],"min":1,"max":"2","NumWorkers":3,"url":"builtin:mql"}`,
		`{"mappings":{"a":{"b":"C"}},"addr":"a:1","allocId":"a","bootId":"b","held":{"workerNumber":1}}`,
		`{"name":"A","migrationConfig":{"strategy":"PERCENTAGE","configString":"{\"percentToMove\":5}"}}`,
		`{"scalerConfig":{"type":"standard","stageConfigMap":{"1":{"desireSize":2,"scalingPolicy":{"min":1,"max":2}}}},"triggerConfig":{"triggerType":"Perpetual"}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, check := range []func(*testing.T, []byte){
			checkRoundTrip[SubmitRequest], checkRoundTrip[SLARequest], checkRoundTrip[ScaleRequest],
			checkRoundTrip[LabelsRequest], checkRoundTrip[UpdateArtifactRequest],
			checkRoundTrip[StreamMap], checkRoundTrip[MigrationRequest], checkRoundTrip[ScalerRule],
		} {
			check(t, data)
		}
	})
}

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"Shop-1", "a$-01", "a${b}", "[::1]:80", "http://a/", "a--1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if cluster, n, ok := SplitJobID(text); ok && (JobID(cluster, n) != text || n < 1) {
			t.Errorf("%q is job %d of %q", text, n, cluster)
		}
		if ValidateClusterName("name", text) == nil {
			cluster, n, _ := SplitJobID(JobID(text, 7))
			if cluster != text || n != 7 || strings.ContainsAny(text, "{}\"\\/ \n") {
				t.Errorf("the name %q is accepted", text)
			}
		}
		if base, err := BaseURL(text); err == nil {
			if u, err := url.Parse(base + "/path"); err != nil || u.Path != "/path" || u.User != nil {
				t.Errorf("the address %q gives %v, %v", text, u, err)
			}
		}
	})
}
