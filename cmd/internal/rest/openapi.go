package rest

import (
	"encoding/json"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/quorate/quorate/cmd/internal/console"
	"github.com/quorate/quorate/cmd/internal/slurmjson"
	"github.com/quorate/quorate/rpc/release"
)

// A mapping is an object of the OpenAPI document, whose members are of many types.
type mapping = map[string]any

// documentHandlers serve the document at each of Slurm's paths. It holds nothing of the cluster, so it needs no token.
func documentHandlers() map[string]http.HandlerFunc {
	serve := func(contentType string, marshal func(any) ([]byte, error)) http.HandlerFunc {
		text := sync.OnceValues(func() ([]byte, error) { return marshal(document()) })
		return func(w http.ResponseWriter, r *http.Request) {
			encoded, err := text()
			if err != nil {
				writeText(w, r, http.StatusInternalServerError, err.Error())
				return
			}
			_, _ = begin(w, http.StatusOK, contentType, r.ContentLength != 0).Write(encoded) // It fails only if the client has gone.
		}
	}
	asJSON := serve("application/json", json.Marshal)
	return map[string]http.HandlerFunc{
		"/openapi": asJSON, "/openapi/v3": asJSON, "/openapi.json": asJSON, "/openapi.yaml": serve("application/yaml", yaml.Marshal),
	}
}

// document returns the OpenAPI document of every version.
func document() mapping {
	paths, schemas := map[string]mapping{}, mapping{}
	for _, version := range slurmjson.Versions() {
		d := describer{version, schemas}
		for _, r := range routes(version) {
			path := r.fullPath(version)
			if paths[path] == nil {
				paths[path] = mapping{}
			}
			paths[path][strings.ToLower(r.method)] = d.operation(r)
		}
	}
	header := func(name string) mapping { return mapping{"type": "apiKey", "in": "header", "name": name} }
	none := []string{}
	return mapping{
		"openapi": "3.0.3",
		"info": mapping{
			"title": "Quorate's REST API", "version": "Slurm-" + console.SlurmVersion,
			"description": "Slurm's REST API, as Quorate " + release.Version + " serves it.",
		},
		"servers":  []mapping{{"url": "/"}},
		"security": []mapping{{"token": none}, {"token": none, "user": none}, {"bearerAuth": none}},
		"paths":    paths,
		"components": mapping{"schemas": schemas, "securitySchemes": mapping{
			"token": header(tokenHeader), "user": header(userHeader), "bearerAuth": mapping{"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
		}},
	}
}

// A describer makes the parts of the document for one version.
type describer struct {
	version slurmjson.Version
	schemas mapping // the named ones, of all versions
}

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

func (d describer) operation(r route) mapping {
	content := func(schema mapping) mapping { return mapping{"application/json": mapping{"schema": schema}} }
	answer := content(d.ofType(r.handler.answer))
	parameters := []mapping{}
	for _, match := range pathParameter.FindAllStringSubmatch(r.path, -1) {
		parameters = append(parameters, mapping{"name": match[1], "in": "path", "required": true, "schema": typed("string")})
	}
	for _, p := range r.query {
		if p.refusal == "" {
			parameters = append(parameters, mapping{"name": p.name, "in": "query", "description": p.help, "schema": typed("string")})
		}
	}
	operation := mapping{
		"operationId": r.operationID(d.version), "summary": r.summary, "tags": []string{string(r.service)}, "parameters": parameters,
		"responses": mapping{
			"200":     mapping{"description": "The answer", "content": answer},
			"default": mapping{"description": "A failure, whose cause is in errors", "content": answer},
		},
	}
	if r.body.members != nil {
		operation["requestBody"] = mapping{"required": true, "content": content(d.ofField(r.body))}
	}
	return operation
}

func typed(name string) mapping { return mapping{"type": name} }

func arrayOf(items mapping) mapping { return mapping{"type": "array", "items": items} }

func whole() mapping { return mapping{"type": "integer", "format": "int64"} }

// named returns a reference to a schema, which it makes if there is none of that name yet.
func (d describer) named(name string, describe func() mapping) mapping {
	name = d.version.String() + "_" + strings.ToUpper(name[:1]) + name[1:]
	if d.schemas[name] == nil {
		d.schemas[name] = describe()
	}
	return mapping{"$ref": "#/components/schemas/" + name}
}

// ofField returns the schema of a part of a request's body.
func (d describer) ofField(f field) mapping {
	switch f.kind {
	case text:
		return typed("string")
	case integer, unixTime:
		return whole()
	case boolean:
		return typed("boolean")
	case number, moment:
		return d.ofType(reflect.TypeFor[slurmjson.Number]())
	case list, texts:
		return arrayOf(typed("string"))
	case objects:
		return arrayOf(d.ofField(body(f.name, f.members)))
	case object:
		return d.named(f.name+"Request", func() mapping {
			properties := mapping{}
			for _, member := range f.members {
				properties[member.key] = d.ofField(member)
			}
			return mapping{"type": "object", "properties": properties}
		})
	default:
		return mapping{}
	}
}

// ofType returns the schema of a part of an answer, as slurmjson.Write writes it.
func (d describer) ofType(t reflect.Type) mapping {
	switch t.Kind() {
	case reflect.Bool:
		return typed("boolean")
	case reflect.String:
		return typed("string")
	case reflect.Float64:
		return mapping{"type": "number", "format": "double"}
	case reflect.Slice:
		return arrayOf(d.ofType(t.Elem()))
	case reflect.Func:
		return arrayOf(d.ofType(reflect.Zero(t).Interface().(slurmjson.Lazy).Item()))
	case reflect.Pointer:
		return mapping{"nullable": true, "allOf": []mapping{d.ofType(t.Elem())}}
	case reflect.Struct:
		if t.Name() == "" {
			return d.ofStruct(t)
		}
		return d.named(t.Name(), func() mapping { return d.ofStruct(t) })
	default:
		return whole()
	}
}

func (d describer) ofStruct(t reflect.Type) mapping {
	properties, required := mapping{}, []string{}
	for _, f := range slurmjson.Fields(t, d.version) {
		properties[f.Key], required = d.ofType(f.Type), append(required, f.Key)
	}
	schema := mapping{"type": "object", "properties": properties}
	if len(required) > 0 && t != reflect.TypeFor[slurmjson.Number]() { // A request may leave out a number's keys.
		schema["required"] = required
	}
	return schema
}
