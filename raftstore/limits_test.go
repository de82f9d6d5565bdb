package raftstore

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mantid-io/mantid/api"
)

// In any order of steps, a job with the code or the parameters that only a limited token has given reads
// under its limits, and one that runs the admin's present definition reads under none.
func TestTokenLimits_FollowArtifactAndParameters(t *testing.T) {
	limits := api.Limits{Apps: []string{"shop"}, Clusters: []string{"A"}}
	stages := api.SchedulingInfo{Stages: map[int]api.Stage{1: {NumberOfInstances: 1}}}
	limited, free := 0, 0
	for seed := range uint64(300) {
		random, s := rand.New(rand.NewPCG(seed, 0)), NewState()
		adminsDefinition := false
		for step := range 25 {
			who, c := "admin", Command{At: int64(step + 1)}
			if random.IntN(2) == 0 {
				who, c.Limits = "holder", limits
			}
			unique := who + strings.Repeat("x", step)
			artifact, ref, parameters := api.MQLArtifact, api.ArtifactRef{}, []api.Pair{{Name: "query", Value: unique}}
			if random.IntN(2) == 0 {
				artifact, ref = "sha256:"+unique, api.ArtifactRef{SHA256: unique}
			}
			define := &Define{
				ArtifactRef:   ref,
				JobDefinition: api.JobDefinition{Name: "A", Artifact: artifact, Parameters: parameters, SchedulingInfo: stages},
			}
			cluster := s.Clusters["A"]
			submit := func(req api.SubmitRequest, ref api.ArtifactRef) *Submit {
				if _, v, err := cluster.Resolve(req); err == nil && req.Artifact == "" {
					ref = v.ArtifactRef
				}
				return &Submit{Request: req, ArtifactRef: ref}
			}
			switch kind := random.IntN(8); {
			case cluster == nil:
				c.CreateCluster, adminsDefinition = define, who == "admin"
			case kind == 0:
				c.UpdateCluster, adminsDefinition = define, who == "admin"
			case kind == 1: // a rollback
				old, d := cluster.Versions[random.IntN(len(cluster.Versions))], &define.JobDefinition
				c.UpdateCluster = define
				d.Artifact = old.Artifact
				define.ArtifactRef = old.ArtifactRef
				d.Parameters = old.Parameters
				adminsDefinition = false
			case kind == 2:
				c.UpdateArtifact = &UpdateArtifact{Name: "A", Artifact: artifact, ArtifactRef: ref}
				adminsDefinition = adminsDefinition && who == "admin"
			case kind == 3:
				c.Submit = submit(
					api.SubmitRequest{Name: "A", Version: cluster.Versions[random.IntN(len(cluster.Versions))].Version}, ref)
			case kind == 4:
				c.Submit = submit(
					api.SubmitRequest{Name: "A", Artifact: artifact, SchedulingInfo: &stages, Parameters: parameters}, ref)
			case kind == 5:
				c.Submit = submit(api.SubmitRequest{Name: "A", Parameters: parameters}, ref)
			case kind == 6:
				quick, _ := s.BuildQuickSubmit("A", "")
				c.Submit = submit(quick, ref)
			default:
				c.Submit, c.Limits = submit(s.BuildCronSubmit(cluster), ref), api.Limits{}
			}
			id, err := s.Apply(uint64(step+1), c)
			if err != nil {
				t.Fatalf("seed %d, step %d: %v", seed, step, err)
			}
			j := s.Jobs[id]
			if j == nil {
				continue
			}
			holders := strings.Contains(j.Request.Artifact+j.Request.Parameters[0].Value, "holder")
			present := adminsDefinition && j.Request.Version == cluster.LatestVersion &&
				j.Request.Parameters[0] == cluster.Parameters[0]
			switch {
			case holders && j.Limits.HasApp("bank"), present && j.Limits.Limited(), !j.Limits.HasApp("shop"):
				t.Fatalf("seed %d, step %d: %s %v reads under %q",
					seed, step, j.Request.Artifact, j.Request.Parameters, j.Limits.Scope())
			case holders:
				limited++
			case present:
				free++
			}
		}
	}
	if min(limited, free) < 100 {
		t.Errorf("only %d and %d jobs of the two kinds were tried", limited, free)
	}
}
