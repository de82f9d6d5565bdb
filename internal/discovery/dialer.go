package discovery

import "github.com/mantid-io/mantid/internal/auth"

// Dialer is an optional interface of an [api.Discovery] whose workers are not on the operating system's network, such
// as those of a test on a fake clock. It serves package publish, whose public Config has no [auth.Config].
type Dialer interface {
	// WorkerDialer returns the function that reaches the listed addresses, or nil for TCP.
	WorkerDialer() auth.DialFunc
}
