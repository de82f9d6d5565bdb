package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mantid-io/mantid/internal/jobfile"
)

// openInput opens a file, or standard input for "-". It also returns the name to use in messages.
func openInput(cmd *cobra.Command, path string) (io.ReadCloser, string, error) {
	if path == "-" {
		return io.NopCloser(cmd.InOrStdin()), "standard input", nil
	}
	f, err := os.Open(path)
	return f, path, err
}

// openText opens a file, or standard input for "-", as UTF-8.
func openText(cmd *cobra.Command, path string) (io.ReadCloser, error) {
	in, _, err := openInput(cmd, path)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{transform.NewReader(in, textunicode.BOMOverride(transform.Nop)), in}, nil
}

// readText returns all of a small file, or of standard input for "-", as UTF-8.
func readText(cmd *cobra.Command, path string) ([]byte, error) {
	const maxBytes = 1 << 20
	in, err := openText(cmd, path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	text, err := io.ReadAll(io.LimitReader(in, maxBytes+1))
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s: the file is over the limit of %d bytes", path, maxBytes)
	}
	return text, err
}

// readJSON decodes a file, or standard input for "-", into v.
func readJSON(cmd *cobra.Command, path string, v any) error {
	text, err := readText(cmd, path)
	if err != nil {
		return err
	}
	warnings, err := jobfile.DecodeJSON(path, text, v)
	printMessages(cmd, "warning:", warnings...)
	return err
}

// addFileFlag adds -f, and returns a function that parses the job file.
func addFileFlag(cmd *cobra.Command) func() (*jobfile.File, error) {
	path := cmd.Flags().StringP("file", "f", "", "the job `file`, in HCL or Mantis's JSON; - for standard input")
	_ = cmd.MarkFlagFilename("file", "hcl", "json") // the flag exists
	return func() (*jobfile.File, error) {
		if *path == "" {
			return nil, errors.New("give the job file with -f FILE")
		}
		text, err := readText(cmd, *path)
		if err != nil {
			return nil, err
		}
		file, err := jobfile.Parse(*path, text)
		if err == nil {
			printMessages(cmd, "warning:", file.Warnings...)
		}
		return file, err
	}
}

// statStream fails for a reader or writer that is not a file.
func statStream[Stream any](stream Stream) (os.FileInfo, error) {
	if f, ok := any(stream).(*os.File); ok {
		return f.Stat()
	}
	return nil, os.ErrInvalid
}
