//go:build rest

package slurmschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

// Versions are the versions of Slurm's schema that Quorate has, oldest first.
var Versions = []string{"v0.0.42", "v0.0.43", "v0.0.44"}

var documents = sync.OnceValues(func() (map[string]*openapi3.T, error) {
	dir := os.Getenv("OPENAPI")
	if dir == "" {
		return nil, errors.New("OPENAPI must name the directory of Slurm's OpenAPI documents; make test-rest sets it")
	}
	loaded := map[string]*openapi3.T{}
	for _, version := range Versions {
		doc, err := openapi3.NewLoader().LoadFromFile(filepath.Join(dir, "openapi-"+version+".json"))
		if err != nil {
			return nil, err
		}
		for _, schema := range doc.Components.Schemas {
			// Some required keys are given as paths, such as cpus/count, which OpenAPI does not allow. compareKeys looks for those.
			schema.Value.Required = slices.DeleteFunc(schema.Value.Required, func(key string) bool { return strings.Contains(key, "/") })
		}
		loaded[version] = doc
	}
	return loaded, nil
})

// Document returns Slurm's OpenAPI document of a version.
func Document(t testing.TB, version string) *openapi3.T {
	t.Helper()
	loaded, err := documents()
	if err != nil {
		t.Fatal(err)
	}
	if loaded[version] == nil {
		t.Fatalf("there is no document of the version %q", version)
	}
	return loaded[version]
}

// Named returns a schema of a version's document. The name is without the version, as in openapi_nodes_resp.
func Named(t testing.TB, version, name string) *openapi3.Schema {
	t.Helper()
	ref, found := Document(t, version).Components.Schemas[version+"_"+name]
	if !found {
		t.Fatalf("%s has no schema %s", version, name)
	}
	return ref.Value
}

// Check returns the ways in which an answer differs from a schema. Beyond what the schema demands, the answer must have each key of
// the schema and no other, except quorate. That is so of Slurm's own answers, and clients rely on it.
func Check(schema *openapi3.Schema, text []byte) []string {
	var data any
	if err := json.Unmarshal(text, &data); err != nil {
		return []string{fmt.Sprintf("%v in:\n%.2000s", err, text)}
	}
	problems := compareKeys(schema, data, "")
	brief := openapi3.SetSchemaErrorMessageCustomizer(func(err *openapi3.SchemaError) string {
		return strings.Join(err.JSONPointer(), ".") + ": " + err.Reason
	})
	if err := schema.VisitJSON(data, openapi3.MultiErrors(), brief); err != nil {
		problems = append(problems, fmt.Sprintf("the answer is not valid: %.2000v", err))
	}
	return problems
}

// compareKeys returns the keys in which some data and its schema differ. It removes from the data the key quorate, and the
// job_resources of a job that has none: Slurm writes null there, although its documents do not allow that.
func compareKeys(schema *openapi3.Schema, data any, path string) (problems []string) {
	switch data := data.(type) {
	case []any:
		for i, item := range data {
			if schema.Items != nil {
				problems = append(problems, compareKeys(schema.Items.Value, item, fmt.Sprint(path, ".", i))...)
			}
		}
	case map[string]any:
		for key := range schema.Properties {
			if _, present := data[key]; !present {
				problems = append(problems, fmt.Sprintf("the answer lacks the key %s.%s", path, key))
			}
		}
		for key, member := range data {
			property := schema.Properties[key]
			switch {
			case key == "quorate", key == "job_resources" && member == nil && property != nil:
				delete(data, key)
			case property == nil:
				problems = append(problems, fmt.Sprintf("the schema lacks the key %s.%s", path, key))
			default:
				problems = append(problems, compareKeys(property.Value, member, path+"."+key)...)
			}
		}
	}
	return problems
}
