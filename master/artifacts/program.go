package artifacts

import (
	"debug/buildinfo"
	"debug/elf"
	"errors"
	"io"
	"net/http"
	"runtime"
	"slices"

	"github.com/mantid-io/mantid/api"
)

func newBadRequest(format string, args ...any) error {
	return api.Errorf(http.StatusBadRequest, format, args...)
}

// checkProgram checks that a program is for this master's platform, which is the workers'
// too, since they run its binary for built-in jobs.
func checkProgram(f io.ReaderAt, description string, staticOnly bool) error {
	const build = "build it with `CGO_ENABLED=0 GOOS=" + runtime.GOOS + " GOARCH=" + runtime.GOARCH + " go build`"
	if runtime.GOOS == "linux" { // elsewhere only `mantid dev` runs, for its own user
		if err := checkELF(f); err != nil {
			return newBadRequest("%s is not a Go program for %s/%s (%v); %s", description, runtime.GOOS, runtime.GOARCH, err,
				build)
		}
		f = &limitedReaderAt{f, maxHeaderBytes}
	}
	info, err := buildinfo.Read(f)
	if err != nil {
		return newBadRequest("%s is not a Go program (%v); %s", description, err, build)
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	if actual, expected := settings["GOOS"]+"/"+settings["GOARCH"], runtime.GOOS+"/"+runtime.GOARCH; actual != expected {
		return newBadRequest("%s is built for %.40s, and workers run on %s; %s", description, actual, expected, build)
	}
	program, err := elf.NewFile(f)
	if errors.Is(err, errTablesTooLarge) {
		return newBadRequest("%s is not a Go program (%v); %s", description, err, build)
	} else if err == nil && staticOnly &&
		slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return newBadRequest("%s is dynamically linked, and Nomad's exec driver may not have its libraries; build with "+
			"CGO_ENABLED=0, and without -buildmode=pie", description)
	}
	return nil
}
