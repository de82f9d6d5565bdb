package worker

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mantid-io/mantid/internal/backoff"
	"github.com/mantid-io/mantid/internal/httpjson"
	"github.com/mantid-io/mantid/internal/workerapi"
)

// variableRetryTimeout is how long a starting worker retries the Task API, as while Nomad elects a leader.
const variableRetryTimeout = 30 * time.Second

// variableItems are the items of the job's Nomad variable that a worker uses.
type variableItems struct {
	Masters    string `json:"masters"`
	Credential string `json:"credential"`
}

// isResolved is false if Nomad left the references to the task's secret block in the environment.
func (v variableItems) isResolved() bool {
	return !strings.HasPrefix(v.Masters, "${") && !strings.HasPrefix(v.Credential, "${")
}

// jobVariable reads the job's Nomad variable through the Task API, with the task's workload identity.
type jobVariable struct {
	// secretsDirectory is the task's private tmpfs, which holds the Task API socket.
	secretsDirectory string
	token            string
	// path is the path and query of the variable in Nomad's API.
	path string
}

func (v jobVariable) fetchItems(ctx context.Context) (variableItems, error) {
	dialSocket := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(v.secretsDirectory, "api.sock"))
	}
	client := http.Client{
		Timeout:   2 * time.Second,
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: dialSocket},
	}
	stored, err := httpjson.Do[struct{ Items variableItems }](ctx, &client, httpjson.Request{
		URL:              "http://localhost" + v.path,
		Header:           http.Header{"Authorization": {"Bearer " + v.token}},
		MaxResponseBytes: 1 << 20,
	})
	if err != nil {
		return variableItems{}, err
	}
	if stored.Items.Masters == "" {
		return variableItems{}, fmt.Errorf("GET %s: the variable has no item %q", v.path, workerapi.MastersItem)
	}
	return stored.Items, nil
}

// fetchMasters is a [MasterResolver].
func (v jobVariable) fetchMasters(ctx context.Context) ([]string, error) {
	items, err := v.fetchItems(ctx)
	if err != nil {
		return nil, err
	}
	return strings.Split(items.Masters, ","), nil
}

// resolveItems returns the items that the process starts with, given those in its environment.
//
// A Nomad client before 2.0.5 loses a secret block's values when it restarts, and then restarts tasks
// with unresolved references. So each process caches the items for its successor, which then needs
// no Nomad server. Without a cache, it reads the variable until ctx ends.
func (v jobVariable) resolveItems(ctx context.Context, items variableItems) (variableItems, error) {
	cachePath := filepath.Join(v.secretsDirectory, "mantid-variable.json")
	if !items.isResolved() {
		data, err := os.ReadFile(cachePath)
		var cached variableItems
		if err == nil && json.Unmarshal(data, &cached) == nil && cached.Masters != "" {
			return cached, nil
		}
		items, err = v.fetchItemsWithRetry(ctx)
		if err != nil {
			return items, fmt.Errorf("%s is unresolved, and Nomad's Task API failed: %w", workerapi.EnvCredential, err)
		}
	}
	_ = writeJSONAtomically(cachePath, items) // without the cache, the next process uses the Task API
	return items, nil
}

func (v jobVariable) fetchItemsWithRetry(ctx context.Context) (variableItems, error) {
	var retry backoff.Backoff
	for {
		items, err := v.fetchItems(context.WithoutCancel(ctx)) // so that err is Nomad's, not the deadline
		if err == nil || !retry.Wait(ctx) {
			return items, err
		}
	}
}
