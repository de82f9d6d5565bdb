package worker

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/internal/workerapi"
)

// Env is what the scheduler tells a worker process.
type Env struct {
	JobID   string
	Stage   int
	Index   int
	AllocID string
	Listen  string // HOST:PORT
	// CustomListen is the HOST:PORT for a [CustomServer]. Empty opens none.
	CustomListen string
	// Masters holds their addresses when the allocation started. ResolveMasters, unless nil, returns the current ones.
	Masters        []string
	ResolveMasters MasterResolver
	// StateDir caches the last assignment across restarts. Empty caches nothing.
	StateDir string
	// HasParentPipe says that standard input is a pipe from the parent; see [workerapi.EnvParentPipe].
	HasParentPipe bool
	Credential    workerapi.Credential
}

// ReadEnv reads an Env from the environment, and unsets the credential there, so that no child process inherits it.
func ReadEnv() (Env, error) {
	var invalidNames []string
	readString := func(name string) string {
		value := os.Getenv(name)
		if value == "" {
			invalidNames = append(invalidNames, name)
		}
		return value
	}
	readInt := func(name string) int {
		n, err := strconv.Atoi(os.Getenv(name))
		if err != nil {
			invalidNames = append(invalidNames, name)
		}
		return n
	}
	env := Env{
		JobID: readString(workerapi.EnvJobID), Stage: readInt(workerapi.EnvStage),
		Index: readInt(workerapi.EnvIndex), AllocID: readString(workerapi.EnvAllocID),
		Listen: readString(workerapi.EnvListen), CustomListen: os.Getenv(workerapi.EnvCustomListen),
		StateDir: os.Getenv(workerapi.EnvStateDir), HasParentPipe: os.Getenv(workerapi.EnvParentPipe) != "",
	}
	items := variableItems{Masters: readString(workerapi.EnvMasters), Credential: os.Getenv(workerapi.EnvCredential)}
	if len(invalidNames) > 0 {
		return env, fmt.Errorf(
			"the environment lacks a valid %s; a scheduler starts workers, so use `mantid job submit`",
			strings.Join(invalidNames, ", "))
	}
	var err error
	variable := jobVariable{
		secretsDirectory: os.Getenv("NOMAD_SECRETS_DIR"),
		token:            os.Getenv("NOMAD_TOKEN"),
		path:             os.Getenv(workerapi.EnvVariable),
	}
	if variable.path != "" && variable.secretsDirectory != "" {
		ctx, cancel := context.WithTimeout(context.Background(), variableRetryTimeout)
		defer cancel()
		items, err = variable.resolveItems(ctx, items)
		if err != nil {
			return env, err
		}
		// Job code that makes its own client reads the masters from the environment.
		if err := os.Setenv(workerapi.EnvMasters, items.Masters); err != nil {
			return env, err
		}
		env.ResolveMasters = variable.fetchMasters
	}
	env.Masters = strings.Split(items.Masters, ",")
	env.Credential, err = workerapi.DecodeCredential(items.Credential)
	return env, errors.Join(err, os.Unsetenv(workerapi.EnvCredential))
}

func (e Env) newRegistration(addr string) workerapi.Registration {
	return workerapi.Registration{
		JobID: e.JobID, Stage: e.Stage, Index: e.Index, AllocID: e.AllocID, BootID: rand.Text(), Addr: addr,
	}
}
