// Command parrot is a job that writes what it was told to "heard" in its state
// directory, in Go's quoting: its cluster, its id, the parameter "name", and the
// parameter of that name.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/job"
)

func main() {
	job.Main(func(j *job.Job) {
		name := j.String("name", "text", "the name of the other parameter")
		received := fmt.Appendf(nil, "%q",
			[]string{j.Cluster, os.Getenv(workerapi.EnvJobID), name, j.String(name, "", "any text")})
		if dir := os.Getenv(workerapi.EnvStateDir); dir != "" {
			if err := os.WriteFile(filepath.Join(dir, "heard"), received, 0o600); err != nil {
				j.Errorf("%w", err)
			}
		}
		j.From[struct{}](job.Query(j, "select * from unheard")).To(job.SSE())
	})
}
