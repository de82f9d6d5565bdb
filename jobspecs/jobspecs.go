// Package jobspecs holds ready-made job files.
package jobspecs

import _ "embed"

// PublishSource defines the Source Job cluster that serves every stream by default.
//
//go:embed publish-source.json
var PublishSource []byte
