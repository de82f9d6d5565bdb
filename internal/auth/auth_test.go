package auth

import (
	"context"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestListen_AllowsOnlyLoopbackWithoutTLS(t *testing.T) {
	for _, c := range []Config{{}, {Token: "t"}} {
		for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0", "localhost.example:0"} {
			if _, err := c.Listen(addr); err == nil || !strings.Contains(err.Error(), "only loopback") {
				t.Errorf("%+v on %s gave %v", c, addr, err)
			}
		}
	}
}

// The context has ended, so nothing is dialled even if a guard is missing.
func TestDial_RefusesRemoteHostWithoutTLS(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := (Config{}).Dial(ctx, "192.0.2.1:80"); err == nil || !strings.Contains(err.Error(), "cannot be verified") {
		t.Errorf("a dial gave %v", err)
	}
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://192.0.2.1/", nil)
	_, err := (Config{Token: "t"}).Client().Transport.RoundTrip(req) //nolint:bodyclose // there is none
	if err == nil || !strings.Contains(err.Error(), "in the clear") {
		t.Errorf("a request gave %v", err)
	}
}

func TestServer_RefusesCrossSiteRequests(t *testing.T) {
	for _, c := range []struct {
		host, header, value string
		expected            int
	}{
		{"127.0.0.1:80", "Origin", "http://127.0.0.1:80", 200},
		{"localhost", "Sec-Fetch-Site", "none", 200},
		{"[::1]:80", "Accept", "*", 200},
		{"rebound.example:80", "Accept", "*", 403},
		{"127.0.0.1:80", "Origin", "http://127.0.0.1:81", 403},
		{"127.0.0.1:80", "Origin", "null", 403},
		{"127.0.0.1:80", "Sec-Fetch-Site", "cross-site", 403},
	} {
		req, reply := httptest.NewRequest(http.MethodGet, "http://"+c.host+"/", nil), httptest.NewRecorder()
		req.Header.Set(c.header, c.value)
		Config{}.Server(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).Handler.ServeHTTP(reply, req)
		if reply.Code != c.expected {
			t.Errorf("%+v gave %d", c, reply.Code)
		}
	}
}

func TestCaller_LimitsRestrictAppsStreamsAndClusters(t *testing.T) {
	list := func(names ...string) []string { return names }
	for _, c := range []struct {
		limits          Limits
		app, stream     string
		events, cluster bool // whether it may access those, and the cluster ShopErrors
	}{
		{Limits{}, "", "s", true, true},
		{Limits{Apps: list("shop")}, "shop", "s", true, false},
		{Limits{Apps: list("shop")}, "shop2", "s", false, false},
		{Limits{Apps: list("shop")}, "", "s", false, false},
		{Limits{Apps: list("shop*")}, "shop2", "s", true, false},
		{Limits{Apps: list("shop*")}, "", "s", false, false},
		{Limits{Apps: list("*")}, "", "s", true, false},
		{Limits{Streams: list("s")}, "", "s", true, false},
		{Limits{Streams: list("s")}, "shop", "t", false, false},
		{Limits{Apps: list("shop"), Streams: list("s")}, "shop", "t", false, false},
		{Limits{Apps: list("shop"), Streams: list("s")}, "bank", "s", false, false},
		{Limits{Clusters: list("Shop*")}, "shop", "s", false, true},
		{Limits{Clusters: list("Shop"), Streams: list("*")}, "", "s", true, false},
	} {
		caller := Caller{Role: Query, Name: "t", Limits: c.limits}
		if err := caller.CheckStreamAccess(c.app, c.stream); (err == nil) != c.events || err != nil && Status(err) != 403 {
			t.Errorf("%+v on events: %v", c, err)
		}
		if err := caller.CheckClusterAccess("ShopErrors"); (err == nil) != c.cluster {
			t.Errorf("%+v on the cluster: %v", c, err)
		}
	}
	if err := (Caller{}).CheckAccess(Anyone); err == nil {
		t.Error("a request that nobody admitted has rights")
	}
}

func TestAuthorize_CancelsRequestWhenTokenBecomesInvalid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keyring Keyring
		secrets := []string{NewSecret(), NewSecret(), NewSecret(), NewSecret()}
		tokens := make([]Token, len(secrets))
		for i, secret := range secrets {
			tokens[i] = Token{Name: "t", SHA256: Hash(secret), Role: Query}
		}
		tokens[0].ExpiresAt = time.Now().Add(time.Hour).UnixMilli()
		keyring.Set(tokens)
		authorize := func(secret string) (context.Context, error) {
			req := httptest.NewRequest(http.MethodGet, "/", nil)
			req.Header.Set("Authorization", "bearer "+secret)
			find := func(_ context.Context, hash string) (Caller, context.Context, error) { return keyring.Find(hash) }
			req, done, err := Authorize(req, Readers, find)
			t.Cleanup(done)
			return req.Context(), err
		}
		var running []context.Context
		for _, secret := range secrets {
			ctx, err := authorize(secret)
			running = append(running, ctx)
			if err != nil {
				t.Fatal(err)
			}
		}
		tokens[1].RevokedAt = 1
		keyring.Set(tokens[:3])
		time.Sleep(time.Hour)
		synctest.Wait()
		for i, expected := range []string{"expired", "revoked", "", "not one of"} {
			_, newRequestErr := authorize(secrets[i])
			for _, err := range []error{CheckRevocation(running[i]), newRequestErr} {
				if (err == nil) != (expected == "") ||
					err != nil && (!strings.Contains(err.Error(), expected) || Status(err) != 401) {
					t.Errorf("token %d: got %v, expected %q", i, err, expected)
				}
			}
		}
	})
}

func TestAuthorize_AcceptsOnBehalfHeaderOnlyFromMaster(t *testing.T) {
	req := httptest.NewRequest(http.MethodGet, "/", nil)
	req.Header.Set(onBehalfHeader, Caller{Role: Master}.URL().String())
	if _, _, err := Authorize(req, Anyone, nil); Status(err) != 401 {
		t.Errorf("got %v", err)
	}
}

func TestForClient_TrimsAndValidatesSettings(t *testing.T) {
	t.Setenv(EnvToken, "\ufeffmantid_abc\r\n")
	t.Setenv(EnvCA, "")
	if c, err := ForClient("", ""); err != nil || c.Token != "mantid_abc" || c.Secure() {
		t.Errorf("got %+v, %v", c, err)
	}
	empty := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(empty, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for expected, settings := range map[string][2]string{
		"is no token": {"Bearer abc", ""}, "no such file": {"", empty + "x"}, "no PEM": {"", empty},
	} {
		if _, err := ForClient(settings[0], settings[1]); err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q gave %v", settings, err)
		}
	}
}

func FuzzCaller(f *testing.F) {
	f.Add("mantid://worker?name=a%26b-1&key=k&app=x&app=y%2A&reads=c")
	f.Add("mantid://local")
	f.Fuzz(func(t *testing.T, text string) {
		u, err := url.Parse(text)
		if err != nil {
			return
		}
		caller, err := parseCaller(u)
		if err != nil {
			return
		}
		u, _ = url.Parse(caller.URL().String())
		if again, err := parseCaller(u); err != nil || !reflect.DeepEqual(again, caller) || caller.Role == Local {
			t.Errorf("%+v came back as %+v, %v", caller, again, err)
		}
	})
}

func TestLimits_IntersectAllowsWhatBothAllow(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := func() (list []string) {
		for range random.IntN(3) {
			list = append(list, []string{"a", "ab", "a*", "ab*", "*", "b"}[random.IntN(6)])
		}
		return list
	}
	allowsEvents := func(l Limits, app, stream string) bool { return l.HasApp(app) && l.HasStream(stream) }
	for range 5000 {
		x, y := Limits{names(), names(), names()}, Limits{names(), names(), names()}
		both := x.Intersect(y, "own")
		for _, a := range []string{"", "a", "ab", "abc", "b", "c"} {
			for _, b := range []string{"a", "ab", "abc", "b", "c"} {
				if allowsEvents(both, a, b) != (allowsEvents(x, a, b) && allowsEvents(y, a, b)) ||
					both.HasCluster(b) != (x.HasCluster(b) && y.HasCluster(b)) {
					t.Fatalf("%q within %q is %q, which is wrong for %q and %q", x, y, both, a, b)
				}
			}
		}
	}
}
