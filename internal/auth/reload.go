package auth

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"sync"
	"time"
)

// ReadText reads a file without the byte order mark that some editors add.
func ReadText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// reloadInterval is how long the content of files is cached.
const reloadInterval = time.Second

// NewReloader returns a function that gives the result of parse on the files at paths, which it reads again every
// reloadInterval. While the files do not parse, it gives the last good value. onChange, unless nil, is called once for
// each new content, with its error.
func NewReloader[T any](
	parse func(files [][]byte) (T, error), onChange func(error), paths ...string,
) (func() T, error) {
	lastFiles, err := readFiles(paths)
	if err != nil {
		return nil, err
	}
	value, err := parse(lastFiles)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	lastReadTime := time.Now()
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(lastReadTime) < reloadInterval {
			return value
		}
		files, err := readFiles(paths)
		lastReadTime = time.Now()
		if slices.EqualFunc(files, lastFiles, bytes.Equal) {
			return value
		}
		lastFiles = files
		var parsed T
		if err == nil {
			parsed, err = parse(files)
		}
		if err == nil {
			value = parsed
		}
		if onChange != nil {
			onChange(err)
		}
		return value
	}, nil
}

func readFiles(paths []string) (files [][]byte, err error) {
	for _, path := range paths {
		data, readErr := ReadText(path)
		files = append(files, data)
		err = errors.Join(err, readErr)
	}
	return files, err
}
