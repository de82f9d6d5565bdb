package security

import (
	"crypto/x509"
	"fmt"
	"hash/fnv"
	"net/http"
	"slices"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/auth"
	"github.com/mantid-io/mantid/internal/workerapi"
	"github.com/mantid-io/mantid/master/internal/replica"
	"github.com/mantid-io/mantid/raftstore"
)

// invalidTokenRetention is how long workers are still told of an expired or revoked token, so that they can give
// that as the reason for rejecting it.
const invalidTokenRetention = 24 * time.Hour

// Issuer issues and renews the credentials of jobs' workers.
type Issuer struct{ cfg Config }

// NewIssuer returns an issuer, which has no state of its own.
func NewIssuer(cfg Config) Issuer { return Issuer{cfg} }

// GetWorkerIdentity returns the identity in the certificate of a job's workers.
func GetWorkerIdentity(job *raftstore.Job) auth.Caller {
	identity := auth.Caller{Role: auth.Worker, Name: job.ID, Key: job.UID, Cluster: job.Cluster, Limits: job.Limits}
	if api.IsBuiltin(job.Request.Artifact) {
		identity.Builtin = job.Request.Artifact
	}
	return identity
}

// IssueCredential returns a live job's secret parameters and, on a secure master, a new certificate and key.
func (i Issuer) IssueCredential(jobID string) (credential workerapi.Credential, err error) {
	job, err := replica.GetLiveJob(i.cfg.Store, jobID)
	if err != nil {
		return credential, err
	}
	material := i.cfg.GetMaterial()
	parameters, err := Unsealer(i).UnsealParameters(job.Cluster, job.Request.Parameters)
	if err != nil {
		return credential, err
	}
	credential.Secrets = slices.DeleteFunc(parameters, func(p api.Pair) bool { return !p.Secret })
	if i.cfg.IsSecure {
		chain, key, err := material.Issuer.IssueWorker(GetWorkerIdentity(job), time.Now())
		if err != nil {
			return credential, fmt.Errorf("issue a certificate to job %s: %w", jobID, err)
		}
		credential.CA, credential.Own = string(material.CA), string(chain)+string(key)
	}
	return credential, nil
}

// GetCertificateVersion returns a value that changes whenever certificates must be renewed: when the security
// directory changes, and daily. It is empty with no security directory.
func (i Issuer) GetCertificateVersion() string {
	if !i.cfg.IsSecure {
		return ""
	}
	return i.cfg.GetMaterial().Version + time.Now().UTC().Format(time.DateOnly)
}

// GetAccessVersion returns [workerapi.WorkerAccess.Version] for a state, or 0 with no security directory.
// It has 52 bits, so that it is exact as a JSON number.
func (i Issuer) GetAccessVersion(s *raftstore.State) uint64 {
	if !i.cfg.IsSecure {
		return 0
	}
	hash := fnv.New64a()
	fmt.Fprint(hash, s.TokensIndex, " ", i.GetCertificateVersion())
	return hash.Sum64()>>12 | 1
}

// GetWorkerAccess returns the token records for a worker and, if its job is live, a renewed certificate for
// publicKeyDER. It also serves a job that the state has no record of, which must still learn of revoked tokens.
func (i Issuer) GetWorkerAccess(jobID string, publicKeyDER []byte) (workerapi.WorkerAccess, error) {
	if !i.cfg.IsSecure {
		return workerapi.WorkerAccess{}, ErrUnsecured
	}
	material, now := i.cfg.GetMaterial(), time.Now()
	cutoffMs := now.Add(-invalidTokenRetention).UnixMilli()
	access := workerapi.WorkerAccess{CA: string(material.CA), Tokens: []api.Token{}}
	var job *raftstore.Job
	i.cfg.Store.View(func(s *raftstore.State) {
		access.Version, job = i.GetAccessVersion(s), s.Jobs[jobID]
		for _, token := range s.ListTokens(material.FirstAdminToken) {
			token.CreatedBy = ""
			if token.CheckValidity(cutoffMs) == nil || token.RevokedAt > cutoffMs {
				access.Tokens = append(access.Tokens, token)
			}
		}
	})
	access.Partial = job == nil
	if job == nil || !job.State.Live() {
		return access, nil
	}
	publicKey, err := x509.ParsePKIXPublicKey(publicKeyDER)
	if err != nil {
		return access, api.Errorf(http.StatusBadRequest,
			"the request has no client certificate of job %s; only a worker can renew its certificate", jobID)
	}
	chain, err := material.Issuer.Renew(GetWorkerIdentity(job), publicKey, now)
	access.Chain = string(chain)
	return access, err
}
