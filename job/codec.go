package job

import (
	"bytes"
	"encoding"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"fmt"
	"reflect"
	"strconv"
)

// codec serializes values of T. The result of encode aliases the value or a reused buffer, and is valid until the next
// call.
type codec[T any] struct {
	encode func(buf *[]byte, value T) ([]byte, error)
	decode func(data []byte) (T, error)
}

func jsonCodec[T any]() codec[T] {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	return codec[T]{
		encode: func(_ *[]byte, value T) ([]byte, error) {
			out.Reset()
			err := encoder.Encode(&value)
			return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
		},
		decode: func(data []byte) (T, error) {
			var value T
			err := json.Unmarshal(data, &value)
			return value, err
		},
	}
}

// castCodec returns c if it is the codec of T.
func castCodec[T, U any](c codec[U]) (codec[T], bool) {
	converted, ok := any(c).(codec[T])
	return converted, ok
}

func identityCodec[B ~[]byte]() codec[B] {
	return codec[B]{
		func(_ *[]byte, b B) ([]byte, error) { return b, nil }, func(data []byte) (B, error) { return data, nil },
	}
}

// eventCodec passes strings and bytes through unchanged, and uses JSON for any other type.
func eventCodec[T any]() codec[T] {
	if c, ok := castCodec[T](identityCodec[[]byte]()); ok {
		return c
	}
	if c, ok := castCodec[T](identityCodec[json.RawMessage]()); ok {
		return c
	}
	stringCodec := codec[string]{
		func(buf *[]byte, s string) ([]byte, error) { *buf = append((*buf)[:0], s...); return *buf, nil },
		func(data []byte) (string, error) { return string(data), nil },
	}
	if c, ok := castCodec[T](stringCodec); ok {
		return c
	}
	return jsonCodec[T]()
}

// stateCodec is for values that one worker sends to another. It records an error in j if JSON would lose part of T.
func stateCodec[T any](j *Job) codec[T] {
	int64Codec := codec[int64]{
		func(buf *[]byte, n int64) ([]byte, error) {
			*buf = strconv.AppendInt((*buf)[:0], n, 10)
			return *buf, nil
		},
		func(data []byte) (int64, error) { return strconv.ParseInt(string(data), 10, 64) },
	}
	if c, ok := castCodec[T](int64Codec); ok {
		return c
	}
	if problem := findUnserializable(reflect.TypeFor[T](), map[reflect.Type]bool{}); problem != "" {
		j.Errorf("a %v cannot be sent between workers: %s", reflect.TypeFor[T](), problem)
	}
	return eventCodec[T]()
}

// resultCodec encodes JSON. A []byte is taken to be JSON already, and is validated.
func resultCodec[T any]() codec[T] {
	raw := jsonCodec[json.RawMessage]()
	bytesCodec := codec[[]byte]{encode: func(buf *[]byte, b []byte) ([]byte, error) { return raw.encode(buf, b) }}
	if c, ok := castCodec[T](bytesCodec); ok {
		return c
	}
	return jsonCodec[T]()
}

// findUnserializable describes a part of t that encoding/json would omit or reject, or returns "".
func findUnserializable(t reflect.Type, visited map[reflect.Type]bool) string {
	switch reflect.New(t).Interface().(type) {
	case json.Unmarshaler, jsonv2.UnmarshalerFrom, encoding.TextUnmarshaler:
		return ""
	}
	if visited[t] {
		return ""
	}
	visited[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return findUnserializable(t.Elem(), visited)
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128:
		return fmt.Sprintf("JSON has no %v", t)
	case reflect.Struct:
		for field := range t.Fields() {
			if field.Tag.Get("json") == "-" {
				continue
			}
			if !field.IsExported() && (!field.Anonymous || field.Type.Kind() != reflect.Struct) {
				return fmt.Sprintf(`field %s would be lost: export it, or tag it json:"-"`, field.Name)
			}
			if problem := findUnserializable(field.Type, visited); problem != "" {
				return problem
			}
		}
	}
	return ""
}
