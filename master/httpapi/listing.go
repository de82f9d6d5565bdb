package httpapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/internal/params"
)

// parseNameFilter returns the test that a listing applies to cluster names. It includes the caller's limits.
func parseNameFilter(r *request) (func(string) bool, error) {
	text := r.URL.Query().Get("matching")
	if text == "" {
		return r.caller().HasCluster, nil
	}
	pattern, err := regexp.Compile("(?i)" + text)
	if err != nil {
		return nil, newBadRequest("matching: %v", err)
	}
	return func(name string) bool { return r.caller().HasCluster(name) && pattern.MatchString(name) }, nil
}

func identity[T any](item T) T { return item }

// buildPage sorts, pages and projects items as the request asks. Unless it sorts, it renders only one page of them.
func buildPage[T, V any](r *request, items []T, render func(T) V) (page api.Page[any], err error) {
	pageSize, sizeErr := params.GetInt(r.Request, "pageSize")
	offset, offsetErr := params.GetInt(r.Request, "offset")
	if err := cmp.Or(sizeErr, offsetErr, sortItems(r, items, render)); err != nil {
		return page, err
	}
	buildLink := func(offset int) *string {
		query := r.URL.Query()
		query.Set("offset", strconv.Itoa(offset))
		return new(r.URL.EscapedPath() + "?" + query.Encode())
	}
	page.Total, offset = len(items), min(offset, len(items))
	items = items[offset:]
	if pageSize > 0 && offset > 0 {
		page.Prev = buildLink(max(offset-pageSize, 0))
	}
	if pageSize > 0 && pageSize < len(items) {
		items, page.Next = items[:pageSize], buildLink(offset+pageSize)
	}
	page.List = make([]any, len(items))
	projection := parseProjection(r)
	for i := 0; i < len(items) && err == nil; i++ {
		page.List[i], err = projection.apply(render(items[i]))
	}
	return page, err
}

// findSortField returns the index path of a number, string or boolean with a JSON name, in view or in a struct within
// it. It returns nil if there is none.
func findSortField(view reflect.Type, name string) (path []int) {
	for field := range view.Fields() {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if kind := field.Type.Kind(); kind == reflect.Struct {
			if inner := findSortField(field.Type, name); inner != nil && path == nil {
				path = slices.Concat(field.Index, inner)
			}
		} else if tag == name && (kind == reflect.String || kind <= reflect.Float64) {
			return field.Index
		}
	}
	return path
}

func sortItems[T, V any](r *request, items []T, render func(T) V) error {
	isAscending, err := params.GetBool(r.Request, "ascending", true)
	if err != nil {
		return err
	}
	if name := r.URL.Query().Get("sortBy"); name != "" {
		path := findSortField(reflect.TypeFor[V](), name)
		if path == nil {
			return newBadRequest("sortBy: the items have no number or text named %.60q", name)
		}
		sortByField(items, render, path)
	}
	if !isAscending {
		slices.Reverse(items)
	}
	return nil
}

func sortByField[T, V any](items []T, render func(T) V, path []int) {
	type entry struct {
		item   T
		number float64
		text   string
	}
	entries := make([]entry, len(items))
	for i, item := range items {
		switch value := reflect.ValueOf(render(item)).FieldByIndex(path); value.Kind() {
		case reflect.String:
			entries[i] = entry{item: item, text: value.String()}
		case reflect.Bool:
			entries[i] = entry{item: item, text: strconv.FormatBool(value.Bool())}
		default:
			entries[i] = entry{item: item, number: value.Convert(reflect.TypeFor[float64]()).Float()}
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.number, b.number), strings.Compare(a.text, b.text))
	})
	for i := range entries {
		items[i] = entries[i].item
	}
}

// projection reduces a view to the member that the parameter fromObj names, and to the keys in the parameter fields.
type projection struct {
	member string
	keys   []string
}

type jsonObject = map[string]json.RawMessage

func parseProjection(r *request) projection {
	return projection{member: r.URL.Query().Get("fromObj"), keys: params.GetList(r.Request, "fields")}
}

func (p projection) apply(view any) (any, error) {
	if p.member == "" && len(p.keys) == 0 {
		return view, nil
	}
	encoded, err := json.Marshal(view)
	if err != nil {
		return nil, err
	}
	var root, object jsonObject
	if err := json.Unmarshal(encoded, &root); err != nil || p.member == "" {
		return p.retainKeys(root), err
	}
	if json.Unmarshal(root[p.member], &object) == nil {
		return p.retainKeys(object), nil
	}
	var objects []jsonObject
	if json.Unmarshal(root[p.member], &objects) != nil {
		return nil, newBadRequest("fromObj: %.60q is not an object or a list of them, "+
			"as jobMetadata, stageMetadataList and workerMetadataList are", p.member)
	}
	for _, object := range objects {
		p.retainKeys(object)
	}
	return objects, nil
}

// retainKeys modifies object, and returns it.
func (p projection) retainKeys(object jsonObject) jsonObject {
	if len(p.keys) > 0 {
		maps.DeleteFunc(object, func(key string, _ json.RawMessage) bool { return !slices.Contains(p.keys, key) })
	}
	return object
}
