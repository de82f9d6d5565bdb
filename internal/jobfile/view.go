package jobfile

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mantid-io/mantid/api"
)

// decodeClusterJSON reads a cluster definition, or the view of a cluster, as the API returns it and Mantis stores it.
func (f *File) decodeClusterJSON(text []byte) (err error) {
	var keys struct {
		Definition *struct{}  `json:"jobDefinition"`
		Versions   []struct{} `json:"jars"`
	}
	if _, err := api.Decode(text, &keys); err != nil {
		return fmt.Errorf("%s: %w", f.path, err)
	}
	switch {
	case keys.Definition != nil:
		f.Warnings, err = DecodeJSON(f.path, text, &f.Definition)
		return err
	case len(keys.Versions) > 0:
		return f.decodeView(text)
	}
	return fmt.Errorf(`%s defines no cluster; it needs "jobDefinition", or the "jars" of one cluster's view`, f.path)
}

// decodeView takes the view's latest version, with the cluster's parameters.
func (f *File) decodeView(text []byte) (err error) {
	var c api.Cluster
	if f.Warnings, err = DecodeJSON(f.path, text, &c); err != nil {
		return err
	}
	if c.LatestVersion == "" { // Mantis stores none
		byTime := slices.SortedStableFunc(slices.Values(c.Versions), func(a, b api.Version) int {
			return cmp.Compare(a.UploadedAt, b.UploadedAt)
		})
		c.LatestVersion = byTime[len(byTime)-1].Version
	}
	index := c.VersionIndex(c.LatestVersion)
	if index < 0 {
		return fmt.Errorf("%s: latestVersion: no entry of jars has the version %.100q", f.path, c.LatestVersion)
	}
	v := c.Versions[index]
	if c.Parameters != nil {
		if v.Parameters != nil && !slices.Equal(v.Parameters, c.Parameters) {
			f.Warnings = append(f.Warnings, fmt.Sprintf(
				"%s: jars[%d].parameters differs from the top-level parameters, and is ignored", f.path, index))
		}
		v.Parameters = c.Parameters
	}
	f.Definition, f.Disabled = c.Definition(v), c.Disabled
	return nil
}
