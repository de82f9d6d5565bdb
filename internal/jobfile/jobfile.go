// Package jobfile reads the definition of a job cluster from HCL or from Mantis's JSON.
package jobfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/schedule"
)

// DefaultMachine is what a worker reserves unless told otherwise.
var DefaultMachine = api.Machine{CPUCores: 0.5, MemoryMB: 512, NetworkMbps: 128, DiskMB: 256}

// ArtifactField is the artifact's path in a definition, for [File.At].
const ArtifactField = "jobDefinition.jobJarFileLocation"

// File is a valid definition, except that its artifact may be a path relative to the working directory.
type File struct {
	Definition api.ClusterDefinition
	// Rules are all the cluster's scaler rules. They are nil for JSON, which has no field for them.
	Rules []api.ScalerRule
	// Disabled is set by the view of a disabled cluster. A cluster that is created from it starts disabled.
	Disabled bool
	// Warnings name the unknown keys of a JSON file.
	Warnings []string

	path      string
	positions positions
}

// IsLocal reports whether artifact is a local path, and not a name that the masters accept.
func IsLocal(artifact string) bool {
	return artifact != "" && !strings.HasPrefix(artifact, "sha256:") && !api.IsBuiltin(artifact) &&
		!strings.Contains(artifact, "://")
}

// Parse reads the UTF-8 text of the file at path. It is JSON if it is named or starts like JSON, and otherwise HCL.
func Parse(path string, text []byte) (f *File, err error) {
	f = &File{path: path}
	if strings.EqualFold(filepath.Ext(path), ".json") || bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		err = f.decodeClusterJSON(text)
	} else {
		err = f.decodeHCL(text)
	}
	if err == nil {
		err = f.validate(time.Now())
	}
	if err != nil {
		return nil, err
	}
	d := &f.Definition.JobDefinition
	d.Artifact, d.URL = d.Location(), ""
	if IsLocal(d.Artifact) && !filepath.IsAbs(d.Artifact) {
		d.Artifact = filepath.Join(filepath.Dir(path), d.Artifact)
	}
	return f, nil
}

// DecodeJSON is [api.Decode] for a file. It warns of unknown keys, since they are usually misspelt.
func DecodeJSON(path string, text []byte, v any) (warnings []string, err error) {
	unknown, err := api.Decode(text, v)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if slices.Contains(unknown, "jobDefinition") {
		return nil, fmt.Errorf("%s defines a cluster; pass it to `mantid apply -f`", path)
	}
	if err := api.CheckUnknownKeys(v, unknown); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, key := range unknown {
		warnings = append(warnings, fmt.Sprintf("%s: the key %q is unknown, and ignored", path, key))
	}
	return warnings, nil
}

func (f *File) validate(now time.Time) error {
	def := f.Definition
	d := &def.JobDefinition
	if IsLocal(d.Location()) && (d.URL == "" || d.URL == d.Location()) {
		d.Artifact, d.URL = api.SyntheticArtifact, "" // any valid name
	}
	if err := def.Validate(); err != nil {
		return f.Locate(err)
	}
	if strings.TrimSpace(d.CronSpec) != "" {
		if err := schedule.CheckCron(d.CronSpec, now); err != nil {
			return f.At("jobDefinition.cronSpec", err)
		}
	}
	for i, rule := range f.Rules {
		if err := cmp.Or(rule.Validate(), schedule.CheckTrigger(rule.Trigger, now)); err != nil {
			return f.locateUnder(getRulePath(i)+".", err)
		}
		for _, n := range slices.Sorted(maps.Keys(rule.Config.Stages)) {
			if _, exists := d.SchedulingInfo.Stages[n]; !exists {
				return f.At(fmt.Sprintf("%s.scalerConfig.stageConfigMap.%d", getRulePath(i), n),
					errors.New("the cluster has no such stage"))
			}
		}
	}
	return nil
}

// Locate adds the file, and in HCL the line, to a 400 about the definition. It returns any other error as it is.
func (f *File) Locate(err error) error {
	if api.StatusOf(err) != http.StatusBadRequest || f.path == "" {
		return err
	}
	return f.locateUnder("", err)
}

// locateUnder adds the position to err, whose message starts with a field path relative to parent, or names a
// parameter.
func (f *File) locateUnder(parent string, err error) error {
	if field, cause, ok := strings.Cut(err.Error(), ": "); ok {
		if _, known := f.positions.findNearest(parent + field); known {
			return f.At(parent+field, errors.New(cause))
		}
	}
	if name := FindParameterName(err); name != "" {
		i := slices.IndexFunc(f.Definition.JobDefinition.Parameters, func(p api.Pair) bool { return p.Name == name })
		if p, known := f.positions[fmt.Sprintf("jobDefinition.parameters[%d]", i)]; known {
			return fmt.Errorf("%s:%d: %w", f.path, p.line, err)
		}
	}
	return fmt.Errorf("%s: %w", f.path, err)
}

var namedParameter = regexp.MustCompile(`\bparameter "?([\w.-]+)`)

// FindParameterName returns the name of the first parameter that err mentions, or "".
func FindParameterName(err error) string {
	if match := namedParameter.FindStringSubmatch(err.Error()); match != nil {
		return match[1]
	}
	return ""
}

// At prefixes err with the position of a field, which is given by its JSON path.
func (f *File) At(field string, err error) error {
	if p, known := f.positions.findNearest(field); known {
		return fmt.Errorf("%s:%d: %s: %w", f.path, p.line, p.name, err)
	} else if f.path == "" {
		return err
	}
	return fmt.Errorf("%s: %s: %w", f.path, field, err)
}

// positions holds where an HCL file sets each field, by the field's JSON path.
type positions map[string]position

type position struct {
	name string // as the file spells it
	line int
}

// findNearest returns the position of field or, if the file does not set it, of its nearest ancestor.
func (p positions) findNearest(field string) (position, bool) {
	for ; field != ""; field = field[:max(strings.LastIndexAny(field, ".["), 0)] {
		if found, ok := p[field]; ok {
			return found, true
		}
	}
	return position{}, false
}
