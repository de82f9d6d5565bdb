package deploy

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
)

func TestApply_ConvergesAndRetiresTheOldJobLast(t *testing.T) {
	m := newFakeMaster(t)
	_, err := m.applyBaseFile(t)
	testcluster.Must(t, err)
	m.expectWrites(t, "define 1 with min 0", "submit C-1", "sla 1")

	_, err = m.applyBaseFile(t)
	testcluster.Must(t, err)
	m.expectWrites(t)

	result, err := m.applyBaseFile(t, "rate = 1", "rate = 2")
	testcluster.Must(t, err)
	m.expectWrites(t, "define 1+2 with min 1", "submit C-2", "stop C-1")
	if result.Version != "1+2" || !slices.Equal(result.Jobs, []string{"C-2"}) {
		t.Errorf("the result is %+v", result)
	}
}

func TestApply_KeepsTheOldJobIfTheNewOneDoesNotLaunch(t *testing.T) {
	for state, expected := range map[api.JobState]string{
		api.JobFailed:   "job C-2 is Failed: no capacity\nStill running: C-1.",
		api.JobAccepted: "job C-2 has not launched after -1s: no capacity.",
	} {
		m := newFakeMaster(t)
		_, err := m.applyBaseFile(t)
		testcluster.Must(t, err)
		m.update(func() { m.nextState, m.writes = state, nil })
		_, err = m.applyBaseFile(t, "rate = 1", "rate = 2")
		expectError(t, err, expected)
		m.expectWrites(t, "define 1+2 with min 1", "submit C-2")
	}
}

func TestRun_ValidatesBeforeItWrites(t *testing.T) {
	m := newFakeMaster(t)
	newRequest := func() Request {
		return Request{Artifact: api.SyntheticArtifact, Cluster: "C", Options: Options{Note: func(string) {}}}
	}
	first := newRequest()
	first.Parameters, first.Workers = []api.Pair{{Name: "rate", Value: "5"}}, []int{3}
	_, err := Run(t.Context(), m.client, first)
	testcluster.Must(t, err)
	m.expectWrites(t, "define v1 with min 0", "submit C-1")

	directory := t.TempDir()
	for expected, edit := range map[string]func(*Request){
		`has no parameter "rat"; it has rate`: func(r *Request) { r.RemovedParameters = []string{"rat"} },
		"is not a cluster name":               func(r *Request) { r.Cluster = "a b" },
		"needs one of at least 4":             func(r *Request) { r.Min, r.Max = []int{4}, []int{2} },
		"give one number, or one for each":    func(r *Request) { r.Workers, r.Max = []int{1, 1}, []int{2, 2, 2} },
		"is not built in":                     func(r *Request) { r.Artifact = "builtin:other" },
		"is not a file":                       func(r *Request) { r.Artifact = directory },
		"give a built binary":                 func(r *Request) { r.Artifact = filepath.Join(directory, "missing") },
	} {
		req := newRequest()
		edit(&req)
		_, err := Run(t.Context(), m.client, req)
		expectError(t, err, expected)
	}
	m.expectWrites(t)

	id, err := Run(t.Context(), m.client, newRequest())
	testcluster.Must(t, err)
	job, err := m.client.Job(t.Context(), id)
	if err != nil || job.Stages[0].NumWorkers != 3 || !slices.Equal(job.Metadata.Parameters, first.Parameters) {
		t.Errorf("the upgrade is %+v (%v)", job, err)
	}
}

func TestOpenArtifact_NamesALocalFileByItsHash(t *testing.T) {
	const location = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	path := filepath.Join(t.TempDir(), "job")
	testcluster.Must(t, os.WriteFile(path, []byte("abc"), 0o700)) // executable, but not Go, so it must not be run
	artifact, err := openArtifact(t.Context(), path, &[]api.Pair{})
	testcluster.Must(t, err)
	defer artifact.close()
	stored := &api.Cluster{Versions: []api.Version{{ArtifactRef: api.ArtifactRef{SHA256: location[len("sha256:"):]}}}}
	if artifact.name != location || artifact.stageCount != 0 || !artifact.needsUpload(nil) ||
		artifact.needsUpload(stored) {
		t.Errorf("the artifact is %+v", artifact)
	}
}

func TestGetNextRevision_NeverReusesAName(t *testing.T) {
	c := api.Cluster{Versions: []api.Version{{Version: "1"}, {Version: "2+9"}, {Version: "2+10"}, {Version: "30"}}}
	for name, expected := range map[string]string{"": "", "1": "1+2", "2": "2+11", "3": "3"} {
		if actual := getNextRevision(c, name); actual != expected {
			t.Errorf("%q gave %q, expected %q", name, actual, expected)
		}
	}
}
