package api

import (
	"bytes"
	"encoding/json"
	"encoding/json/jsontext"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mantid-io/mantid/internal/wire"
)

// Decode reads a JSON object into the struct that v points to, as leniently as
// Mantis does: numbers and booleans may be quoted, strings may be bare numbers,
// null is the zero value, and keys match in any case. It returns the paths of
// the keys that it did not know. An error is a 400 that names the position or
// the field.
func Decode(data []byte, v any) (unknown []string, err error) {
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, Errorf(http.StatusBadRequest, "the document is empty; a JSON object is expected")
	}
	for at := 0; at < len(data); {
		r, size := utf8.DecodeRune(data[at:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return nil, newFieldError(formatPosition(data, at), "the text is not UTF-8; save it as UTF-8")
		}
		at += size
	}
	if err := wire.CheckJSONLimits(data, wire.MaxValues); err != nil {
		return nil, newFieldError("the document", "%v", err)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return nil, newFieldError(formatPosition(data, int(syntax.Offset)-1), "not valid JSON: %v", syntax)
	}
	// Package json would silently read half of a surrogate pair as U+FFFD. By now, jsontext refuses nothing else.
	strictErr := jsonv2.Unmarshal(data, new(jsontext.Value), jsontext.AllowDuplicateNames(true))
	if half, ok := errors.AsType[*jsontext.SyntacticError](strictErr); ok {
		at := int(half.ByteOffset)
		return nil, newFieldError(formatPosition(data, at), "%.6s is half of a character; write its other half too",
			data[at:])
	}
	var tree any
	parser := json.NewDecoder(bytes.NewReader(data))
	parser.UseNumber()
	if err := parser.Decode(&tree); err != nil {
		return nil, Errorf(http.StatusBadRequest, "not valid JSON: %v", err)
	}
	if _, ok := tree.(map[string]any); !ok {
		return nil, newTypeError("the document", tree, "an object")
	}
	var d decoder
	err = d.decodeValue("", tree, reflect.ValueOf(v).Elem())
	return d.unknown, err
}

// CheckUnknownKeys returns a 400 if [Decode] found an unknown key in a v that cannot tolerate one. Those are a policy
// and a scaler rule: nearly all their fields are optional, so one with a misspelt key would be stored empty.
func CheckUnknownKeys(v any, unknown []string) error {
	var hint string
	switch v := v.(type) {
	case *ScalingPolicy:
		hint = "remove it or correct its spelling"
	case *ScalerRule:
		hint = "remove it or correct its spelling, as in scalerConfig.stageConfigMap.1.desireSize"
		if len(v.Config.Stages) > 0 { // then a top-level extra, such as a script's "user", hides nothing
			unknown = slices.DeleteFunc(slices.Clone(unknown), func(path string) bool { return !strings.Contains(path, ".") })
		}
	default:
		return nil
	}
	if len(unknown) == 0 {
		return nil
	}
	return newFieldError(unknown[0], "the key is unknown; %s", hint)
}

func formatPosition(data []byte, offset int) string {
	before := data[:max(offset, 0)]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(line)+1)
}

type decoder struct{ unknown []string }

func (d *decoder) decodeValue(path string, from any, to reflect.Value) error {
	if from == nil {
		return nil
	}
	if raw, ok := to.Addr().Interface().(*json.RawMessage); ok {
		var err error
		*raw, err = json.Marshal(from)
		return err
	}
	switch to.Kind() {
	case reflect.Pointer:
		to.Set(reflect.New(to.Type().Elem()))
		return d.decodeValue(path, from, to.Elem())
	case reflect.Struct, reflect.Map:
		object, ok := from.(map[string]any)
		if !ok {
			return newTypeError(path, from, "an object")
		}
		err := d.decodeObject(path, object, to)
		if v, ok := to.Addr().Interface().(interface{ decoded() }); ok {
			v.decoded()
		}
		return err
	case reflect.Slice:
		list, ok := from.([]any)
		if !ok {
			return newTypeError(path, from, "a list")
		}
		to.Set(reflect.MakeSlice(to.Type(), len(list), len(list)))
		for i, item := range list {
			if err := d.decodeValue(fmt.Sprintf("%s[%d]", path, i), item, to.Index(i)); err != nil {
				return err
			}
		}
		return nil
	default:
		return decodeScalar(path, from, to)
	}
}

func (d *decoder) decodeObject(parent string, from map[string]any, to reflect.Value) error {
	set := d.decodeField
	if to.Kind() == reflect.Map {
		to.Set(reflect.MakeMap(to.Type()))
		set = d.decodeEntry
	}
	for _, key := range slices.Sorted(maps.Keys(from)) {
		// A path is copied for everything below it, so a long key is cut.
		if err := set(strings.TrimPrefix(fmt.Sprintf("%s.%.100s", parent, key), "."), key, from[key], to); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) decodeField(path, key string, from any, to reflect.Value) error {
	for field, value := range to.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" && strings.EqualFold(name, key) {
			return d.decodeValue(path, from, value)
		}
	}
	d.unknown = append(d.unknown, path)
	return nil
}

func (d *decoder) decodeEntry(path, name string, from any, to reflect.Value) error {
	key, value := reflect.New(to.Type().Key()).Elem(), reflect.New(to.Type().Elem()).Elem()
	if err := decodeScalar(path, name, key); err != nil {
		return err
	}
	if to.MapIndex(key).IsValid() {
		return newFieldError(path, "%v is given twice", key)
	}
	if err := d.decodeValue(path, from, value); err != nil {
		return err
	}
	to.SetMapIndex(key, value)
	return nil
}

func decodeScalar(path string, from any, to reflect.Value) error {
	var text string
	switch from.(type) {
	case string, json.Number, bool:
		text = fmt.Sprint(from)
	default:
		return newTypeError(path, from, "a single value")
	}
	if to.Kind() == reflect.String {
		to.SetString(text)
		return nil
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return nil
	}
	if to.Kind() == reflect.Bool {
		truth := strings.EqualFold(text, "true")
		if !truth && !strings.EqualFold(text, "false") {
			return newTypeError(path, from, "true or false")
		}
		to.SetBool(truth)
		return nil
	}
	number, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil || math.IsNaN(number) || math.IsInf(number, 0):
		return newTypeError(path, from, "a number")
	case to.CanFloat():
		to.SetFloat(number)
	case number != math.Trunc(number) || math.Abs(number) >= 1<<53:
		return newTypeError(path, from, "a whole number of at most 15 digits")
	case to.CanUint() && number < 0:
		return newTypeError(path, from, "a whole number from 0")
	case to.CanUint() && !to.OverflowUint(uint64(number)):
		to.SetUint(uint64(number))
	case to.CanInt() && !to.OverflowInt(int64(number)):
		to.SetInt(int64(number))
	default:
		return newTypeError(path, from, "a number that fits "+to.Kind().String())
	}
	return nil
}

func newTypeError(path string, got any, expected string) error {
	switch got := got.(type) {
	case map[string]any:
		return newFieldError(path, "expected %s, found an object", expected)
	case []any:
		return newFieldError(path, "expected %s, found a list", expected)
	case string:
		return newFieldError(path, "expected %s, found %.60q", expected, got)
	case nil:
		return newFieldError(path, "expected %s, found null", expected)
	default:
		return newFieldError(path, "expected %s, found %.60s", expected, fmt.Sprint(got))
	}
}
