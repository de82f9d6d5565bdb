package scalar

import (
	"bytes"
	"encoding/hex"

	"github.com/mantid-io/mantid/mql/internal/value"
)

// urlParts holds slices of a URL. Package net/url would allocate, and it refuses URLs that are common in logs, such as
// those with a stray "%".
type urlParts struct {
	authority, path, query []byte
}

func splitURL(text []byte) (parts urlParts) {
	text, _, _ = bytes.Cut(text, []byte("#"))
	parts.path, parts.query, _ = bytes.Cut(text, []byte("?"))
	scheme, rest, hasScheme := bytes.Cut(parts.path, []byte("://"))
	if !hasScheme || bytes.IndexByte(scheme, '/') >= 0 {
		return parts
	}
	end := bytes.IndexByte(rest, '/')
	if end < 0 {
		end = len(rest)
	}
	parts.authority, parts.path = rest[:end], rest[end:]
	return parts
}

func evaluateURLPath(c *Context, args []Arg) value.Value {
	return c.newString(splitURL(args[0].Text).path)
}

func evaluateURLHost(c *Context, args []Arg) value.Value {
	host := splitURL(args[0].Text).authority
	host = host[bytes.LastIndexByte(host, '@')+1:]
	if address, isIPv6 := bytes.CutPrefix(host, []byte("[")); isIPv6 {
		host, _, _ = bytes.Cut(address, []byte("]"))
	} else {
		host, _, _ = bytes.Cut(host, []byte(":"))
	}
	if len(host) == 0 {
		return nil
	}
	return c.newScratchString(value.AppendLower(c.scratch[:0], host))
}

func evaluateURLParam(c *Context, args []Arg) value.Value {
	for pair := range bytes.SplitSeq(splitURL(args[0].Text).query, []byte("&")) {
		name, encoded, _ := bytes.Cut(pair, []byte("="))
		c.scratch = appendURLDecoded(c.scratch[:0], name)
		if len(pair) > 0 && bytes.Equal(c.scratch, args[1].Text) {
			return c.newScratchString(appendURLDecoded(c.scratch[:0], encoded))
		}
	}
	return nil
}

// appendURLDecoded keeps a "%" that begins no escape.
func appendURLDecoded(dst, encoded []byte) []byte {
	for i := 0; i < len(encoded); i++ {
		switch {
		case encoded[i] == '+':
			dst = append(dst, ' ')
		case encoded[i] == '%' && i+2 < len(encoded) && isHexDigit(encoded[i+1]) && isHexDigit(encoded[i+2]):
			dst, _ = hex.AppendDecode(dst, encoded[i+1:i+3]) // both digits are valid
			i += 2
		default:
			dst = append(dst, encoded[i])
		}
	}
	return dst
}
