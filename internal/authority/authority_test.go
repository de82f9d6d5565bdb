package authority

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mantid-io/mantid/internal/auth"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func initAndOpen(t *testing.T, opts Options) (dir string, m *Material) {
	t.Helper()
	dir = t.TempDir()
	must(Init(dir, opts, time.Now()))
	return dir, must(Open(filepath.Join(dir, MasterDir), slog.Default()))()
}

func newCredentials(c *auth.Certificates) auth.Config {
	return auth.Config{Certificates: func() *auth.Certificates { return c }}
}

func (m *Material) newWorkerCredentials(jobID, builtin string, now time.Time) auth.Config {
	chain, key, err := m.Issuer.IssueWorker(auth.Caller{Role: auth.Worker, Name: jobID, Builtin: builtin}, now)
	return newCredentials(must(auth.ParseCertificates(m.CA, must(append(chain, key...), err))))
}

// tryHandshake returns nil if each side accepts the other.
func tryHandshake(t *testing.T, client, server auth.Config, mastersOnly bool) error {
	listen := server.Listen
	if mastersOnly {
		listen = server.ListenForMasters
	}
	l := must(listen("127.0.0.1:0"))
	defer l.Close()
	go func() {
		if conn, err := l.Accept(); err == nil {
			_, _ = conn.Write([]byte("x"))
			conn.Close()
		}
	}()
	conn, err := client.Dial(t.Context(), l.Addr().String())
	if err == nil {
		defer conn.Close()
		_, err = io.ReadFull(conn, make([]byte, 1))
	}
	return err
}

func TestHandshake_VerifiesPeerIdentity(t *testing.T) {
	dir, m := initAndOpen(t, Options{})
	_, other := initAndOpen(t, Options{})
	const source = "builtin:publish-source"
	master, now := newCredentials(m.Certificates), time.Now()
	app := must(auth.ForClient("token", filepath.Join(dir, CAFile)))
	sourceJob, ownCode := m.newWorkerCredentials("Source-1", source, now), m.newWorkerCredentials("Source-2", "", now)
	for name, c := range map[string]struct {
		client, server auth.Config
		raft           bool
		expected       string
	}{
		"a client and a master":         {app, master, false, ""},
		"a worker posing as a master":   {app, sourceJob, false, "not trusted"},
		"another installation's master": {app, newCredentials(other.Certificates), false, "not trusted"},
		"a Source Job":                  {app.ToWorker("Source-1").RequireArtifact(source), sourceJob, false, ""},
		"another job at its address": {
			app.ToWorker("Source-3").RequireArtifact(source), sourceJob, false, "not of job Source-3",
		},
		"own code as a Source Job": {
			app.ToWorker("Source-2").RequireArtifact(source), ownCode, false, "not trusted as a Source Job",
		},
		"a query job as a Source Job": {
			app.ToWorker("Q-1").RequireArtifact(source), m.newWorkerCredentials("Q-1", "builtin:mql", now), false,
			"not trusted as a Source Job",
		},
		"a token for own code":  {app.ToWorker("Source-2"), ownCode, false, "shown no token"},
		"a master and own code": {master.ToWorker("Source-2"), ownCode, false, ""},
		"an expired worker": {
			master.ToWorker("Old-1"), m.newWorkerCredentials("Old-1", "", now.Add(-workerLifetime-time.Minute)), false,
			"expired",
		},
		"no TLS":             {app, auth.Config{}, false, "x"},
		"masters over Raft":  {master, master, true, ""},
		"a worker over Raft": {sourceJob, master, true, "bad certificate"},
		"a client over Raft": {app, master, true, "certificate required"},
	} {
		err := tryHandshake(t, c.client, c.server, c.raft)
		if (err == nil) != (c.expected == "") || len(c.expected) > 1 && !strings.Contains(err.Error(), c.expected) {
			t.Errorf("%s: got %v, expected %q", name, err, c.expected)
		}
	}
}

func TestInit_ChainsToOperatorCA(t *testing.T) {
	for _, isLeafOnlyCA := range []bool{false, true} {
		chain, key, err := Issuer{}.issue(&x509.Certificate{
			Subject: pkix.Name{CommonName: "Corp"}, IsCA: true, MaxPathLenZero: isLeafOnlyCA, KeyUsage: x509.KeyUsageCertSign,
		}, 400*day, time.Now())
		own := t.TempDir()
		opts := Options{
			Hosts: []string{"mantid.example.com"}, CACert: filepath.Join(own, "c"), CAKey: filepath.Join(own, "k"),
		}
		must(0, errors.Join(err, os.WriteFile(opts.CACert, bytes.ReplaceAll(chain, []byte("\n"), []byte("\r\n")), 0o600),
			os.WriteFile(opts.CAKey, key, 0o600)))
		dir, m := initAndOpen(t, opts)
		copied := bytes.Contains(must(os.ReadFile(filepath.Join(dir, MasterDir, issuerFile))), key)
		if copied != isLeafOnlyCA {
			t.Errorf("with no authority allowed under it = %v, its key was copied = %v", isLeafOnlyCA, copied)
		}
		// A browser knows only the operator's authority, and checks the host.
		browser := auth.ForApplication("", &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "mantid.example.com"})
		if tryHandshake(t, browser, newCredentials(m.Certificates), false) == nil {
			t.Error("a client that trusts nobody accepted the master")
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(chain)
		must(0, tryHandshake(t, auth.ForApplication("", &tls.Config{RootCAs: roots, ServerName: "mantid.example.com"}),
			newCredentials(m.Certificates), false))
		must(0, tryHandshake(t, m.newWorkerCredentials("J-1", "", time.Now()), newCredentials(m.Certificates), false))
		// Something else that the operator's authority signs is no master, whatever it is called.
		forged := must(auth.ParseCertificates(m.CA, must(must(parseIssuer(chain, key)).issueMaster(nil, time.Now()))))
		err = tryHandshake(t, newCredentials(forged), newCredentials(m.Certificates), true)
		if (err == nil) != isLeafOnlyCA {
			t.Errorf("with no authority allowed under it = %v, its own certificate got %v", isLeafOnlyCA, err)
		}
	}
}

func TestOpen_ReloadsDirectoryUnlessInvalid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		top, _ := initAndOpen(t, Options{Hosts: []string{"a.example", "10.1.2.3"}})
		foreign, _ := initAndOpen(t, Options{})
		dir := filepath.Join(top, MasterDir)
		var log strings.Builder
		current := must(Open(dir, slog.New(slog.NewTextHandler(&log, nil))))
		first := current()
		time.Sleep(time.Hour)
		must(0, Renew(dir, []string{"b.example"}, time.Now()))
		renewed := current()
		if leaf := renewed.Own.Leaf; !leaf.NotAfter.After(first.Own.Leaf.NotAfter) ||
			errors.Join(leaf.VerifyHostname("a.example"), leaf.VerifyHostname("b.example"),
				leaf.VerifyHostname("10.1.2.3")) != nil {
			t.Errorf("the renewed certificate ends %v, and has %v %v", leaf.NotAfter, leaf.DNSNames, leaf.IPAddresses)
		}
		for _, name := range []string{caFile, issuerFile, masterFile, keyFile, adminFile} {
			path := filepath.Join(dir, name)
			good := must(os.ReadFile(path))
			corrupted := [][]byte{nil, good[:len(good)/2]}
			if name != adminFile {
				corrupted = append(corrupted, must(os.ReadFile(filepath.Join(foreign, MasterDir, name))))
			}
			for i, bad := range corrupted {
				log.Reset()
				must(0, os.WriteFile(path, bad, 0o600))
				time.Sleep(time.Second)
				if current().Version != renewed.Version || !strings.Contains(log.String(), "not sound") {
					t.Errorf("%s, corrupted in way %d, was taken; the log has %q", name, i, log.String())
				}
			}
			must(0, os.WriteFile(path, good, 0o600))
		}
		token := must(ResetAdmin(dir))
		time.Sleep(time.Second)
		if current().FirstAdminToken.SHA256 != auth.Hash(token) {
			t.Error("the new admin token is not in force")
		}
		if _, err := Init(top, Options{}, time.Now()); err == nil {
			t.Error("init overwrote an installation")
		}
		must(0, os.Chmod(filepath.Join(dir, keyFile), 0o644))
		if _, err := Open(dir, slog.Default()); err == nil || !strings.Contains(err.Error(), "chmod") {
			t.Errorf("a key that all can read gave %v", err)
		}
	})
}

func FuzzSeal(f *testing.F) {
	f.Add("Shop", "password", "${x} {{y}}\n\"", []byte("sealed:AAAA"))
	f.Fuzz(func(t *testing.T, cluster, name, value string, invalidData []byte) {
		key := Key{1}
		sealed := key.Seal(cluster, name, value)
		if got, err := key.Unseal(cluster, name, sealed); err != nil || got != value ||
			sealed != key.Seal(cluster, name, value) {
			t.Errorf("got %q, %v", got, err)
		}
		for i, err := range []error{
			errorOf(Key{2}.Unseal(cluster, name, sealed)), errorOf(key.Unseal(cluster+"2", name, sealed)),
			errorOf(key.Unseal(cluster, name+"2", sealed)),
			errorOf(key.Unseal(cluster, name, sealed[:len(sealed)-2])), errorOf(key.Unseal(cluster, name, string(invalidData))),
		} {
			if err == nil {
				t.Errorf("case %d opened", i)
			}
		}
	})
}

func errorOf(_ string, err error) error { return err }

func FuzzDirectory(f *testing.F) {
	dir := f.TempDir()
	must(Init(dir, Options{}, time.Now()))
	var files [][]byte
	for i, name := range []string{caFile, issuerFile, masterFile, keyFile, adminFile} {
		files = append(files, must(os.ReadFile(filepath.Join(dir, MasterDir, name))))
		f.Add(uint8(i), files[i])
	}
	f.Fuzz(func(t *testing.T, which uint8, content []byte) {
		changed := slices.Clone(files)
		changed[int(which)%len(files)] = content
		if m, err := parseMaterial(changed, time.Now()); err == nil &&
			(m.Self.Role != auth.Master || m.Key == Key{} || len(m.FirstAdminToken.SHA256) != 64) {
			t.Error("it took", m.Self, m.FirstAdminToken)
		}
	})
}

func TestBulkConn_PreservesBytesAndOrder(t *testing.T) {
	_, m := initAndOpen(t, Options{})
	master := newCredentials(m.Certificates)
	l := must(master.Listen("127.0.0.1:0"))
	defer l.Close()
	go func() {
		if conn, err := l.Accept(); err == nil {
			defer conn.Close()
			_, _ = io.CopyBuffer(struct{ io.Writer }{auth.NewBulkConn(conn)}, conn, make([]byte, 1<<20))
		}
	}()
	conn := auth.NewBulkConn(must(master.Dial(t.Context(), l.Addr().String())))
	defer conn.Close()
	random := rand.NewChaCha8([32]byte{1})
	sent, got := make([]byte, 8<<20), make([]byte, 8<<20)
	must(random.Read(sent))
	go func() {
		for rest := sent; len(rest) > 0; {
			n, err := conn.Write(rest[:min(len(rest), 1+int(random.Uint64()%(1<<(random.Uint64()%20))))])
			rest = rest[n:]
			if err != nil {
				return
			}
		}
	}()
	must(io.ReadFull(conn, got))
	if !bytes.Equal(got, sent) {
		t.Error("the echo differs")
	}
}

func TestInit_WarnsAboutOperatorCA(t *testing.T) {
	chain, key, err := Issuer{}.issue(&x509.Certificate{
		IsCA: true, KeyUsage: x509.KeyUsageCertSign, PermittedDNSDomains: []string{"example.com"},
		Subject: pkix.Name{CommonName: "Corp"},
	}, 5*day, time.Now())
	both := filepath.Join(t.TempDir(), "ca")
	must(0, errors.Join(err, os.WriteFile(both, slices.Concat([]byte("\ufeff"), chain, key), 0o600)))
	notes := must(Init(t.TempDir(), Options{CACert: both, CAKey: both}, time.Now()))
	if len(notes) != 2 || !strings.Contains(notes[0], "ends on") || !strings.Contains(notes[1], "will refuse") {
		t.Errorf("the notes are %q", notes)
	}
}
