package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/testing/testcluster"
	"github.com/mantid-io/mantid/raftstore"
)

const maxWriters = 64

// A write is one writer's nth. It returns once a majority has stored it.
type write func(writer, n int)

// slaChange is what every contender writes: each writer's own cluster gets a new SLA.
func slaChange(writer, n int) api.SLARequest {
	return api.SLARequest{Name: fmt.Sprint("Writer", writer), Max: n%100 + 1}
}

func slaCommand(writer, n int) raftstore.Command {
	now := time.Now()
	return raftstore.Command{
		At:     now.UnixMilli(),
		Key:    fmt.Sprintf("%04d%020d", writer, now.UnixNano()),
		SetSLA: new(slaChange(writer, n)),
	}
}

func writerCluster(t testing.TB, writer int) api.ClusterDefinition {
	def := testcluster.SourceDefinition(t, slaChange(writer, 0).Name, 1, nil)
	def.JobDefinition.SLAMin = 0
	return def
}

// measureWrites compares three masters with three bare Raft nodes on the same kind of
// store, which apply nothing. Package raftstore alone shows what the API costs.
func (b *bench) measureWrites() {
	b.onNomad(func(t testing.TB) {
		const rounds = 5
		masters, stores, bare := masterWrites(t), storeWrites(t), bareWrites(t)
		b.printTable("Concurrent writes to three nodes, a second (medians of alternating rounds)",
			"Writers", "Bare hashicorp/raft", "`raftstore`", "Ratio", "Masters, over HTTP", "Ratio", "Target")
		for _, writers := range []int{4, 16, maxWriters} {
			var bareRates, storeRates, storeRatios, masterRates, masterRatios []float64
			for round := range rounds {
				var rates [3]float64
				for i := range rates {
					turn := (round + i) % len(rates) // none always follows the same other
					rates[turn] = b.measureWriteRate(writers, []write{bare, stores, masters}[turn])
				}
				reference, store, master := rates[0], rates[1], rates[2]
				bareRates, storeRates, masterRates = append(bareRates, reference), append(storeRates, store), append(
					masterRates, master)
				storeRatios, masterRatios = append(storeRatios, store/reference), append(masterRatios, master/reference)
			}
			b.printRow("%d | %.0f | %.0f | %.2f | %.0f | %.2f | at least 0.5", writers, quantile(bareRates, 0.5),
				quantile(storeRates, 0.5), quantile(storeRatios, 0.5), quantile(masterRates, 0.5), quantile(masterRatios, 0.5))
		}
	})
}

func (b *bench) measureWriteRate(writers int, do write) float64 {
	var done atomic.Int64
	var running sync.WaitGroup
	startTime := time.Now()
	for writer := range writers {
		running.Go(func() {
			for n := 0; n == 0 || time.Since(startTime) < b.hold/10; n++ {
				do(writer, n)
				done.Add(1)
			}
		})
	}
	running.Wait()
	return float64(done.Load()) / time.Since(startTime).Seconds()
}

// masterWrites goes to the leader of three `mantid server`, with a client for each writer.
func masterWrites(t testing.TB) write {
	ctx, leader := context.Background(), testcluster.StartCluster(t, testcluster.Options{Masters: 3}).Leader()
	var clients []*api.Client
	for writer := range maxWriters {
		clients = append(clients, testcluster.Connect(t, []string{leader.Addr}).Client)
		must(clients[writer].CreateCluster(ctx, writerCluster(t, writer)))
	}
	last := make([]api.SLARequest, maxWriters)
	t.Cleanup(func() {
		for _, expected := range last {
			require(
				expected.Name == "" || t.Failed() || must(leader.Client.Cluster(ctx, expected.Name)).SLA.Max == expected.Max,
				"the last write to %s is lost", expected.Name)
		}
	})
	return func(writer, n int) {
		last[writer] = slaChange(writer, n)
		check(clients[writer].SetSLA(ctx, last[writer]))
	}
}

// runOnLeader repeats do, on whichever node leads, until it succeeds.
func runOnLeader[N any](t testing.TB, nodes []N, leads func(N) bool, do func(N) error) {
	try := func() error { return do(nodes[max(slices.IndexFunc(nodes, leads), 0)]) }
	if try() != nil {
		testcluster.WaitUntil(t, "a leader", try)
	}
}

func storeWrites(t testing.TB) write {
	var stores []*raftstore.Store
	var peers []api.Peer
	for i := range 3 {
		store := must(
			raftstore.Open(
				raftstore.Config{
					NodeID:   fmt.Sprint(i),
					RaftAddr: testcluster.FreeAddr(t),
					Dir:      t.TempDir(),
					Log:      slog.New(slog.DiscardHandler),
				},
			),
		)
		t.Cleanup(func() { check(store.Close()) })
		stores, peers = append(stores, store), append(peers, store.Self())
	}
	check(stores[0].Bootstrap(context.Background(), peers))
	apply := func(cmd raftstore.Command) {
		runOnLeader(t, stores, (*raftstore.Store).IsLeader, func(s *raftstore.Store) error {
			_, err := s.Apply(context.Background(), cmd)
			return err
		})
	}
	for writer := range maxWriters {
		apply(
			raftstore.Command{
				Key:           fmt.Sprint(writer),
				CreateCluster: &raftstore.Define{ClusterDefinition: writerCluster(t, writer)},
			},
		)
	}
	return func(writer, n int) { apply(slaCommand(writer, n)) }
}

// idleFSM is a state machine with no state.
type idleFSM struct{}

func (idleFSM) Apply(*raft.Log) any                  { return nil }
func (idleFSM) Snapshot() (raft.FSMSnapshot, error)  { return idleFSM{}, nil }
func (idleFSM) Restore(io.ReadCloser) error          { return nil }
func (idleFSM) Persist(sink raft.SnapshotSink) error { return sink.Close() }
func (idleFSM) Release()                             {}

// bareWrites has the library's defaults, but for the batching and the cache that the masters use too.
func bareWrites(t testing.TB) write {
	var nodes []*raft.Raft
	var members raft.Configuration
	for i := range 3 {
		conf, dir := raft.DefaultConfig(), t.TempDir()
		conf.LocalID, conf.LogOutput, conf.BatchApplyCh = raft.ServerID(fmt.Sprint(i)), io.Discard, true
		db := must(raftboltdb.NewBoltStore(filepath.Join(dir, "raft.db")))
		transport := must(raft.NewTCPTransport(testcluster.FreeAddr(t), nil, 3, 5*time.Second, io.Discard))
		node := must(
			raft.NewRaft(conf, idleFSM{}, must(raft.NewLogCache(512, db)), db,
				must(raft.NewFileSnapshotStore(dir, 2, io.Discard)), transport),
		)
		t.Cleanup(func() {
			check(node.Shutdown().Error())
			check(db.Close())
		})
		nodes, members.Servers = append(nodes, node), append(members.Servers,
			raft.Server{ID: conf.LocalID, Address: transport.LocalAddr()})
	}
	check(nodes[0].BootstrapCluster(members).Error())
	entry := must(json.Marshal(slaCommand(0, 0)))
	do := func(int, int) {
		runOnLeader(t, nodes, func(r *raft.Raft) bool { return r.State() == raft.Leader }, func(r *raft.Raft) error {
			// Waiting through a goroutine, as raftstore does, measures faster than waiting directly.
			future, done := r.Apply(entry, time.Minute), make(chan error, 1)
			go func() { done <- future.Error() }()
			return <-done
		})
	}
	do(0, 0) // waits for the election
	return do
}
