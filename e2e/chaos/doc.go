// Package chaos runs a seeded schedule of faults on real masters, Nomad and
// Consul under load, and checks what must hold; docs/reliability.md lists that.
//
// The judges, [Ledger] and [History], do no I/O and read no clock. The test
// files hold the fixture, the load and the faults.
package chaos
