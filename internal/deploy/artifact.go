package deploy

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/internal/jobfile"
	"github.com/mantid-io/mantid/internal/workerapi"
)

const describeTimeout = 10 * time.Second

// artifactSource is an artifact as the user named it, which may be a local file.
type artifactSource struct {
	// name is the artifact's name at the masters, after any upload.
	name       string
	file       *os.File // nil unless it is a local file
	size       int64
	stageCount int // 0 unless the program has described itself
}

func (s artifactSource) close() {
	if s.file != nil {
		s.file.Close()
	}
}

// openArtifact validates an artifact's name, or opens and hashes a local file. Unless parameters is nil, it also has a
// local program check them.
func openArtifact(ctx context.Context, artifact string, parameters *[]api.Pair) (src artifactSource, err error) {
	if !jobfile.IsLocal(artifact) {
		return artifactSource{name: artifact}, api.ValidateArtifact("the artifact", artifact)
	}
	info, err := os.Stat(artifact)
	if err != nil {
		return src, fmt.Errorf("%w; give a built binary, a zip, a URL or builtin:NAME", err)
	} else if !info.Mode().IsRegular() {
		return src, fmt.Errorf("%s is not a file; build the job with `CGO_ENABLED=0 go build`, and give the binary", artifact)
	}
	if src.file, err = os.Open(artifact); err != nil {
		return src, err
	}
	sum := sha256.New()
	if info.Size() > api.MaxArtifactBytes {
		err = api.ErrArtifactTooLarge
	} else if src.size, err = io.Copy(sum, src.file); err == nil && parameters != nil {
		err = src.checkParameters(ctx, *parameters)
	}
	src.name = (api.ArtifactRef{SHA256: hex.EncodeToString(sum.Sum(nil))}).Location()
	if err != nil {
		src.close()
	}
	return src, err
}

// checkParameters has a local program that runs on this machine check parameters, and records its number of stages.
func (s *artifactSource) checkParameters(ctx context.Context, parameters []api.Pair) (err error) {
	if s.file != nil && isNativeGoProgram(s.file) {
		s.stageCount, err = describeProgram(ctx, s.file.Name(), parameters)
	}
	return err
}

// isNativeGoProgram reports whether file is a Go program for this process's platform.
func isNativeGoProgram(file io.ReaderAt) bool {
	info, err := buildinfo.Read(file)
	return err == nil &&
		slices.Contains(info.Settings, debug.BuildSetting{Key: "GOOS", Value: runtime.GOOS}) &&
		slices.Contains(info.Settings, debug.BuildSetting{Key: "GOARCH", Value: runtime.GOARCH})
}

// needsUpload reports whether s is a local file that no version of c has. c may be nil.
func (s artifactSource) needsUpload(c *api.Cluster) bool {
	return s.file != nil && (c == nil ||
		!slices.ContainsFunc(c.Versions, func(v api.Version) bool { return v.ArtifactRef.Location() == s.name }))
}

// upload sends the file to the masters, unless a version of c has it.
func (s artifactSource) upload(
	ctx context.Context, client *api.Client, c *api.Cluster, progress func(sent, size int64),
) error {
	if !s.needsUpload(c) {
		return nil
	}
	ref, err := client.Upload(ctx, progressReader{s.file, s.size, progress}, s.size)
	if err != nil {
		return fmt.Errorf("upload %s: %w", s.file.Name(), err)
	} else if ref.Location() != s.name {
		return fmt.Errorf("%s changed while it was read; let its build finish, and try again", s.file.Name())
	}
	return nil
}

// describeProgram runs program to check parameters, and returns its number of stages, or 0 if it is not executable.
func describeProgram(ctx context.Context, program string, parameters []api.Pair) (stages int, err error) {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	input, err := json.Marshal(append([]api.Pair{}, parameters...))
	if err != nil {
		return 0, err
	}
	absolute, err := filepath.Abs(program) // or a bare name would be looked up in PATH
	if err != nil {
		return 0, err
	}
	var stdout, stderr limitedBuffer
	cmd := exec.CommandContext(ctx, absolute, workerapi.DescribeArgument)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(input), &stdout, &stderr, time.Second
	var d workerapi.Description
	err = cmd.Run()
	if errors.Is(err, fs.ErrPermission) {
		return 0, nil
	} else if err == nil {
		err = json.Unmarshal(stdout, &d)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("%s did not describe itself (%w; it said %.300q); a job's main must call job.Main",
			program, err, bytes.TrimSpace(stderr))
	case d.Error != "":
		return 0, fmt.Errorf("%s: %s%s", program, d.Error, formatUsage(d.Parameters))
	case d.Stages < 1 || d.Stages > api.MaxStages:
		return 0, fmt.Errorf("%s has %d stages; a job has from 1 to %d", program, d.Stages, api.MaxStages)
	}
	return d.Stages, nil
}

func formatUsage(parameters []workerapi.Parameter) string {
	var b strings.Builder
	for _, p := range parameters {
		fallback := fmt.Sprintf("default %q", p.Default)
		if p.Required {
			fallback = "required"
		}
		fmt.Fprintf(&b, "\n  -p %s=...  %s (%s)", p.Name, p.Usage, fallback)
	}
	return b.String()
}

// limitedBuffer keeps the first MiB that is written to it, and discards the rest.
type limitedBuffer []byte

func (f *limitedBuffer) Write(p []byte) (int, error) {
	*f = append(*f, p[:min(len(p), 1<<20-len(*f))]...)
	return len(p), nil
}

// progressReader reports how far a file has been read.
type progressReader struct {
	file     io.ReaderAt
	size     int64
	progress func(sent, size int64)
}

func (w progressReader) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.file.ReadAt(p, offset)
	w.progress(offset+int64(n), w.size)
	return n, err
}
