package api

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// The jobs in the mantid binary itself.
const (
	// PublishSourceArtifact serves publishers' events to queries.
	PublishSourceArtifact = "builtin:publish-source"
	// KafkaSourceArtifact serves a Kafka topic to queries.
	KafkaSourceArtifact = "builtin:kafka-source"
	// MQLArtifact runs a query as a job.
	MQLArtifact = "builtin:mql"
	// SyntheticArtifact makes up events, for demos and load tests.
	SyntheticArtifact = "builtin:synthetic"
)

const (
	// ArtifactPath is where masters serve an artifact; its SHA-256 in hexadecimal follows.
	ArtifactPath = "/api/v1/artifacts/"
	// MaxArtifactBytes bounds an artifact, and what a zip inflates to.
	MaxArtifactBytes = 512 << 20
	// ArtifactTimeout bounds the transfer of an artifact to a majority of the masters.
	ArtifactTimeout = 10 * time.Minute
)

// ErrArtifactTooLarge is the refusal of an artifact over [MaxArtifactBytes].
var ErrArtifactTooLarge = Errorf(http.StatusRequestEntityTooLarge,
	"the artifact is over the limit of %d MiB; let the job fetch large data itself", MaxArtifactBytes>>20)

var (
	builtins        = []string{PublishSourceArtifact, KafkaSourceArtifact, MQLArtifact, SyntheticArtifact}
	uploadedPattern = compileLazily(`^sha256:[0-9a-f]{64}$`)
)

// ArtifactRef is the exact content of an artifact that the masters have checked and hold.
type ArtifactRef struct {
	SHA256 string `json:"sha256"` // in hexadecimal
	// Executable is the program's path in a zip, and empty for a bare binary. It
	// has only ASCII letters, digits and the characters -_.+/
	Executable string `json:"executable,omitempty"`
	// JVM marks a jar, or a zip of jars. It is stored, and its jobs fail.
	JVM bool `json:"jvm,omitempty"`
}

// Location returns the name of an uploaded artifact in a definition or a submit.
func (p ArtifactRef) Location() string { return "sha256:" + p.SHA256 }

// UploadedSHA256 is the inverse of [ArtifactRef.Location].
func UploadedSHA256(artifact string) (sum string, ok bool) {
	return strings.TrimPrefix(artifact, "sha256:"), uploadedPattern().MatchString(artifact)
}

// IsBuiltin reports whether an artifact claims to be part of the mantid binary.
func IsBuiltin(artifact string) bool { return strings.HasPrefix(artifact, "builtin:") }

// ValidateArtifact returns a 400 that names field, unless artifact is a well-formed artifact name.
func ValidateArtifact(field, artifact string) error {
	const maxBytes = 8 << 10
	u, err := url.Parse(artifact)
	switch {
	case slices.Contains(builtins, artifact) || uploadedPattern().MatchString(artifact):
		return nil
	case IsBuiltin(artifact):
		return newFieldError(field, "%.200q is not built in; there are %s", artifact, strings.Join(builtins, ", "))
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" || len(artifact) > maxBytes:
		return newFieldError(field,
			"%.200q is not an artifact; give builtin:NAME, an http or https URL, or the sha256:HASH of an upload", artifact)
	case u.User != nil || hasCredentialParameter(u.Query()):
		return newFieldError(field,
			"the URL holds credentials, which anyone who lists jobs would see; upload the file instead")
	}
	return nil
}

// hasCredentialParameter reports whether a URL's query has a token, or the signature of a presigned URL.
func hasCredentialParameter(query url.Values) bool {
	for name := range query {
		lower := strings.ToLower(name)
		if secretName.MatchString(name) || lower == "sig" || strings.HasSuffix(lower, "signature") {
			return true
		}
	}
	return false
}

// Upload stores a Go binary or a zip on a majority of the masters. It reads
// content afresh for each try. A file that could not run is a 400.
func (c *Client) Upload(ctx context.Context, content io.ReaderAt, size int64) (ref ArtifactRef, err error) {
	if size > MaxArtifactBytes {
		return ref, ErrArtifactTooLarge
	}
	req := request{
		method: http.MethodPost, path: strings.TrimSuffix(ArtifactPath, "/"), file: io.NewSectionReader(content, 0, size),
		wait: ArtifactTimeout,
	}
	_, err = c.send(ctx, req, &ref)
	return ref, err
}

// getFetchTimeout returns how long a master may hold a request while it fetches and replicates artifact.
func getFetchTimeout(artifact string) time.Duration {
	if artifact == "" || IsBuiltin(artifact) {
		return 0
	}
	return ArtifactTimeout
}
