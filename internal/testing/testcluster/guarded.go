package testcluster

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	consulapi "github.com/hashicorp/consul/api"
	nomadapi "github.com/hashicorp/nomad/api"

	"github.com/mantid-io/mantid/internal/authority"
)

// Guarded is a Consul and a Nomad server that speak only mutual TLS, and whose
// ACLs allow nothing without a token. Each API has a management token.
type Guarded struct {
	t      testing.TB
	Consul *Consul
	Nomad  *Nomad
	// Env locates both, and holds no token.
	Env []string

	ca, cert string
	settings agentSettings
}

// StartGuarded returns once both take requests. Nomad has no client yet.
func StartGuarded(t testing.TB) *Guarded {
	t.Helper()
	// An authority apart from any Mantid's, and one certificate with all the agents' names.
	pki := t.TempDir()
	_, err := authority.Init(pki,
		authority.Options{Hosts: []string{"server.global.nomad", "client.global.nomad", "server.dc1.consul"}}, time.Now())
	Must(t, err)
	g := &Guarded{
		t:    t,
		ca:   filepath.Join(pki, authority.CAFile),
		cert: filepath.Join(pki, authority.MasterDir, "master.pem"),
	}
	ports, token := FreePorts(t, 3), rand.Text()
	settings := agentSettings{Dir: t.TempDir(), Ports: ports, HTTPS: true, NetworkMbps: 10_000}
	c := &Consul{Addr: loopback(ports[0])}
	c.Process = Start(t, "consul", nil, "consul", "agent", "-config-file", configure(t, "consul", settings, fmt.Sprintf(`
		ca_file = %q, cert_file = %q, key_file = %[2]q, verify_incoming = true, verify_outgoing = true, verify_server_hostname = true
		acl { enabled = true, default_policy = "deny", tokens { master = %q, agent = %[3]q } }`, g.ca, g.cert, token)))
	settings.Dir, settings.Ports, settings.ConsulAddr = t.TempDir(), FreePorts(t, 3), c.Addr
	settings.MinPort, settings.MaxPort = reserveBlock(t)
	n := &Nomad{Addr: "https://" + loopback(settings.Ports[0])}
	g.Consul, g.Nomad, g.settings = c, n, settings
	g.Env = []string{
		"NOMAD_ADDR=" + n.Addr,
		"NOMAD_CACERT=" + g.ca,
		"NOMAD_CLIENT_CERT=" + g.cert,
		"NOMAD_CLIENT_KEY=" + g.cert,
		"CONSUL_HTTP_ADDR=https://" + c.Addr,
		"CONSUL_CACERT=" + g.ca,
		"CONSUL_CLIENT_CERT=" + g.cert,
		"CONSUL_CLIENT_KEY=" + g.cert,
	}
	n.Process = Start(t, "nomad server", nil, "nomad", "agent", "-config", g.configureNomad(settings, ""))
	c.API, err = consulapi.NewClient(&consulapi.Config{
		Address:   c.Addr,
		Scheme:    "https",
		Token:     token,
		TLSConfig: consulapi.TLSConfig{CAFile: g.ca, CertFile: g.cert, KeyFile: g.cert},
	})
	Must(t, err)
	n.API, err = nomadapi.NewClient(
		&nomadapi.Config{
			Address:   n.Addr,
			TLSConfig: &nomadapi.TLSConfig{CACert: g.ca, ClientCert: g.cert, ClientKey: g.cert},
		},
	)
	Must(t, err)
	WaitUntil(t, "Consul's ACLs", func() error {
		nodes, _, err := c.API.Catalog().Nodes(nil)
		_, _, aclErr := c.API.ACL().PolicyList(nil)
		return cmp.Or(err, aclErr, Expect(len(nodes) > 0, "it lists no node"))
	})
	WaitUntil(t, "Nomad's ACLs", func() error {
		root, _, err := n.API.ACLTokens().Bootstrap(nil)
		if err == nil {
			n.API.SetSecretID(root.SecretID)
		}
		return err
	})
	n.waitForKeyring()
	_, err = n.API.Namespaces().Register(&nomadapi.Namespace{Name: "mantid"}, nil)
	Must(t, err)
	n.API.SetNamespace("mantid")
	g.Env = append(g.Env, "NOMAD_NAMESPACE=mantid")
	return g
}

func (g *Guarded) configureNomad(settings agentSettings, consulToken string, extra ...string) string {
	settings.ConsulMore = fmt.Sprintf("ssl = true, ca_file = %q, cert_file = %q, key_file = %[2]q, token = %q", g.ca,
		g.cert, consulToken)
	return configure(g.t, "nomad", settings, append(extra, "acl { enabled = true }", fmt.Sprintf(
		"tls { http = true, rpc = true, verify_server_hostname = true, verify_https_client = true, ca_file = %q, cert_file = %q, key_file = %[2]q }",
		g.ca, g.cert))...)
}

// StartClient adds a Nomad client whose tasks get the address of a network interface.
func (g *Guarded) StartClient(consulToken, networkInterface string) {
	g.t.Helper()
	settings := g.settings
	settings.Interface = networkInterface
	g.Nomad.startClient(settings, func(settings agentSettings) string { return g.configureNomad(settings, consulToken) })
}

// Policy returns the text of a file in jobspecs/acl.
func Policy(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(), "jobspecs", "acl", name+".policy.hcl"))
	Must(t, err)
	return string(text)
}

// NomadToken returns a new token with just some rules.
func (g *Guarded) NomadToken(rules string) string {
	g.t.Helper()
	name := rand.Text()
	_, err := g.Nomad.API.ACLPolicies().Upsert(&nomadapi.ACLPolicy{Name: name, Rules: rules}, nil)
	Must(g.t, err)
	token, _, err := g.Nomad.API.ACLTokens().Create(&nomadapi.ACLToken{Type: "client", Policies: []string{name}}, nil)
	Must(g.t, err)
	return token.SecretID
}

// ConsulToken is the same for Consul.
func (g *Guarded) ConsulToken(rules string) string {
	g.t.Helper()
	name := rand.Text()
	_, _, err := g.Consul.API.ACL().PolicyCreate(&consulapi.ACLPolicy{Name: name, Rules: rules}, nil)
	Must(g.t, err)
	token, _, err := g.Consul.API.ACL().
		TokenCreate(&consulapi.ACLToken{Policies: []*consulapi.ACLTokenPolicyLink{{Name: name}}}, nil)
	Must(g.t, err)
	return token.SecretID
}
