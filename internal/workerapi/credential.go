package workerapi

import (
	"encoding/base64"
	"encoding/json"
	"errors"

	"github.com/mantid-io/mantid/api"
)

// Credential holds the secrets of a job's workers. It reaches them in [EnvCredential].
type Credential struct {
	// CA and Own are PEM text, unless there is no TLS: the authorities, and the job's certificate and key.
	CA  string `json:"ca,omitempty"`
	Own string `json:"own,omitempty"`
	// Secrets are the job's secret parameters, in plaintext.
	Secrets []api.Pair `json:"secrets,omitempty"`
	// Java lets a Source Job open its plain port for Mantis's Java publisher.
	Java bool `json:"java,omitempty"`
}

// Encode returns text that no scheduler would expand.
func (c Credential) Encode() string {
	data, _ := json.Marshal(c) // it holds only strings
	return base64.RawURLEncoding.EncodeToString(data)
}

// DecodeCredential is the inverse of [Credential.Encode]. An empty text is an empty credential.
func DecodeCredential(text string) (c Credential, err error) {
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || text != "" && json.Unmarshal(data, &c) != nil {
		return Credential{}, errors.New(
			EnvCredential + " is corrupt; check the job's variable in Nomad, and that Nomad is 1.11 or later")
	}
	return c, nil
}

// WorkerAccess is what a worker needs in order to check its callers, and to
// stay trusted. It holds no secret.
type WorkerAccess struct {
	// Version is the [api.IndexHeader] of the reply to a report, for as long as this is current.
	Version uint64      `json:"version"`
	Tokens  []api.Token `json:"tokens"`
	// Partial is set if the masters have no record of the job, and so may have lost tokens too.
	Partial bool `json:"partial,omitempty"`
	// CA and Chain are PEM text: the authorities, and a fresh certificate for the worker's key.
	CA    string `json:"ca"`
	Chain string `json:"chain"`
}
