package jsonl

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// blockBytes bounds one read, so that the text is still in the processor's cache when it is scanned.
const blockBytes = 128 << 10

// openText returns in as UTF-8, inflated if it starts with gzip's magic number. The caller must cancel ctx when it has
// finished reading.
func (r Reader) openText(ctx context.Context, in io.Reader) (io.Reader, error) {
	var offset atomic.Int64
	var source io.Reader = readerFunc(func(p []byte) (int, error) {
		n, err := in.Read(p)
		offset.Add(int64(n))
		return n, err
	})
	if r.Live {
		source = readInBackground(ctx, source)
	}
	text, err := decodeText(ctx, source)
	return readerFunc(func(p []byte) (int, error) {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if r.BeforeRead != nil {
			if err := r.BeforeRead(offset.Load()); err != nil {
				return 0, err
			}
		}
		return text.Read(p[:min(len(p), blockBytes)])
	}), err
}

// decodeText ignores the errors of its peeks, which the next read returns again.
func decodeText(ctx context.Context, in io.Reader) (io.Reader, error) {
	text := bufio.NewReader(in)
	if magic, _ := text.Peek(2); string(magic) == "\x1f\x8b" {
		inflated, err := gzip.NewReader(bufio.NewReaderSize(text, blockBytes))
		if err != nil {
			return nil, fmt.Errorf("read the gzip header: %w", err)
		}
		text = bufio.NewReader(readInBackground(ctx, inflated))
	}
	// UTF-16 has a byte-order mark. UTF-8 skips the decoder, which would copy it twice.
	if magic, _ := text.Peek(2); len(magic) == 2 && magic[0] >= 0xfe {
		return transform.NewReader(text, unicode.BOMOverride(transform.Nop)), nil
	}
	return text, nil
}

// readInBackground reads in on a goroutine, so that a read of the result ends when ctx does, even if in blocks. The
// goroutine then ends with its current read.
func readInBackground(ctx context.Context, in io.Reader) io.Reader {
	blocks, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.CopyBuffer(writer, readerFunc(in.Read), make([]byte, blockBytes))
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = ErrTruncated
		}
		writer.CloseWithError(err)
	}()
	return blocks
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
