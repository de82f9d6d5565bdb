package httpapi_test

import (
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/mantid-io/mantid/api"
	"github.com/mantid-io/mantid/master/audit"
)

var (
	pathVariable = regexp.MustCompile(`\{(\w+)\}`)
	pageType     = regexp.MustCompile(`^Page\[.*\.(\w+)\]$`)
	word         = regexp.MustCompile(`[A-Za-z0-9]+`)
)

// specBuilder writes the OpenAPI file from the operations and their Go types.
type specBuilder struct {
	*openapi3.T
	// isRequestBody is set while it is in a request's body, where any key may be left out.
	isRequestBody bool
}

func (d *specBuilder) add(method, path string, op operation) {
	o := &openapi3.Operation{Summary: op.summary,
		OperationID: strings.Join(word.FindAllString(strings.ToLower(method)+path, -1), "_")}
	for _, variable := range pathVariable.FindAllStringSubmatch(path, -1) {
		o.AddParameter(openapi3.NewPathParameter(variable[1]).WithSchema(openapi3.NewStringSchema()))
	}
	for name := range strings.FieldsSeq(op.query) {
		if name, required := strings.CutSuffix(name, "!"); required {
			o.AddParameter(new(*d.Components.Parameters[name].Value).WithRequired(true))
		} else {
			o.Parameters = append(o.Parameters, &openapi3.ParameterRef{Ref: "#/components/parameters/" + name})
		}
	}
	if op.body != nil {
		o.RequestBody = &openapi3.RequestBodyRef{
			Value: openapi3.NewRequestBody().WithRequired(true).WithContent(d.content(op.body)),
		}
	}
	meaning := http.StatusText(op.status)
	if stream, ok := op.reply.(events); ok {
		meaning = "Server-sent events or, after an upgrade, WebSocket frames, each with a JSON payload."
		if stream.of != nil {
			meaning += " See " + d.schema(reflect.TypeOf(stream.of)).Ref + "."
		}
		op.reply = eventStream
	}
	o.Responses = &openapi3.Responses{}
	o.Responses.Set(strconv.Itoa(op.status),
		&openapi3.ResponseRef{Value: openapi3.NewResponse().WithDescription(meaning).WithContent(d.content(op.reply))})
	for _, class := range []string{"4XX", "5XX"} {
		o.Responses.Set(class, &openapi3.ResponseRef{Ref: "#/components/responses/Refusal"})
	}
	for status, meaning := range specialErrors[op.route] {
		o.Responses.Set(strconv.Itoa(status),
			&openapi3.ResponseRef{Value: openapi3.NewResponse().WithDescription(meaning).WithContent(d.content(api.Error{}))})
	}
	d.AddOperation(path, method, o)
}

func (d *specBuilder) content(body any) openapi3.Content {
	switch body := body.(type) {
	case nil:
		return nil
	case mediaType:
		return openapi3.Content{string(body): openapi3.NewMediaType()}
	case anyOf:
		schema := openapi3.NewSchema()
		for _, one := range body {
			schema.AnyOf = append(schema.AnyOf, d.schema(reflect.TypeOf(one)))
		}
		return openapi3.NewContentWithJSONSchema(schema)
	}
	return openapi3.NewContentWithJSONSchemaRef(d.schema(reflect.TypeOf(body)))
}

// schema follows encoding/json, which writes a nil pointer, slice or map as null.
func (d *specBuilder) schema(t reflect.Type) *openapi3.SchemaRef {
	s := openapi3.NewSchema()
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[json.RawMessage]() || kind == reflect.Interface:
		s.Nullable = true
	case t == reflect.TypeFor[time.Time]():
		s = openapi3.NewDateTimeSchema()
	case kind == reflect.Struct:
		return d.component(t)
	case kind == reflect.Pointer:
		if inner := d.schema(t.Elem()); inner.Ref == "" {
			s = inner.Value
		} else {
			s.Type, s.AllOf = &openapi3.Types{openapi3.TypeObject}, openapi3.SchemaRefs{inner}
		}
		s.Nullable = true
	case kind == reflect.Slice:
		s = openapi3.NewArraySchema().WithNullable()
		s.Items = d.schema(t.Elem())
	case kind == reflect.Map:
		s = openapi3.NewObjectSchema().WithNullable()
		s.AdditionalProperties.Schema = d.schema(t.Elem())
	case kind == reflect.String:
		s = openapi3.NewStringSchema()
	case kind == reflect.Bool:
		s = openapi3.NewBoolSchema()
	case kind == reflect.Float64:
		s = openapi3.NewFloat64Schema()
	default:
		s = openapi3.NewInt64Schema()
	}
	return s.NewRef()
}

func (d *specBuilder) component(t reflect.Type) *openapi3.SchemaRef {
	name := pageType.ReplaceAllString(strings.ToUpper(t.Name()[:1])+t.Name()[1:], "${1}Page")
	if t == reflect.TypeFor[audit.Query]() {
		name = "AuditQuery"
	}
	if d.Components.Schemas[name] == nil {
		s := openapi3.NewObjectSchema()
		d.Components.Schemas[name] = s.NewRef()
		for _, field := range reflect.VisibleFields(t) {
			key, options, _ := strings.Cut(field.Tag.Get("json"), ",")
			if key == "" || key == "-" {
				continue
			}
			s.Properties[key] = d.schema(field.Type)
			if options == "" && !d.isRequestBody {
				s.Required = append(s.Required, key)
			}
		}
	}
	return &openapi3.SchemaRef{Ref: "#/components/schemas/" + name}
}

func buildOpenAPI() ([]byte, error) {
	d := &specBuilder{T: &openapi3.T{
		OpenAPI: "3.0.3", Paths: openapi3.NewPaths(),
		Components: &openapi3.Components{Schemas: openapi3.Schemas{}, Parameters: openapi3.ParametersMap{}},
		Info: &openapi3.Info{Title: "Mantid", Version: "1",
			Description: "Mantis's v1 API, extended in the same style. Any master takes any request. " +
				"In a request, numbers and booleans may be quoted, and unknown keys are ignored. Times are Unix milliseconds."},
	}, isRequestBody: true}
	d.Components.SecuritySchemes = openapi3.SecuritySchemes{
		"token": {Value: openapi3.NewSecurityScheme().WithType("http").WithScheme("bearer")},
	}
	d.Security = openapi3.SecurityRequirements{{"token": {}}, {}}
	for _, op := range operations() {
		d.content(op.body)
	}
	d.isRequestBody = false
	for name, p := range queryParameters {
		parameter := openapi3.NewQueryParameter(name).WithDescription(p.meaning).
			WithSchema(d.schema(reflect.TypeOf(p.like)).Value)
		d.Components.Parameters[name] = &openapi3.ParameterRef{Value: parameter}
	}
	d.Components.Responses = openapi3.ResponseBodies{"Refusal": {Value: openapi3.NewResponse().
		WithDescription("A refusal: 4xx for a client's mistake, and 503 while there is no leader.").
		WithContent(d.content(api.Error{}))}}
	for _, op := range operations() {
		method, path, _ := strings.Cut(op.route, " ")
		if _, stream := op.reply.(events); stream {
			d.add(method, "/"+path, op)
		}
		if !strings.HasPrefix(path, "/") {
			path = "/api/v1/" + path
		}
		d.add(method, path, op)
	}
	text, err := json.MarshalIndent(d.T, "", " ")
	return append(text, '\n'), err
}
