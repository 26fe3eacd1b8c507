//go:build rest

package rest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
)

// versions are the versions of Slurm's schema that Quorate has, oldest first.
var versions = []string{"v0.0.42", "v0.0.43", "v0.0.44"}

const latest = "v0.0.44"

var documents = sync.OnceValues(func() (map[string]*openapi3.T, error) {
	dir := os.Getenv("OPENAPI")
	if dir == "" {
		return nil, errors.New("OPENAPI must name the directory of Slurm's OpenAPI documents; make test-rest sets it")
	}
	loaded := map[string]*openapi3.T{}
	for _, version := range versions {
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

// document returns Slurm's OpenAPI document of a version.
func document(t testing.TB, version string) *openapi3.T {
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

// schemaNamed returns a schema of a version's document. The name is without the version, as in openapi_nodes_resp.
func schemaNamed(t testing.TB, version, name string) *openapi3.Schema {
	t.Helper()
	ref := document(t, version).Components.Schemas[version+"_"+name]
	if ref == nil {
		t.Fatalf("%s has no schema %s", version, name)
	}
	return ref.Value
}

// validate decodes an answer, and checks it against the named schema as validateWith does.
func validate(t testing.TB, version, name string, text []byte) value {
	t.Helper()
	return validateWith(t, schemaNamed(t, version, name), text)
}

// validateWith decodes an answer and checks it against a schema. Beyond what the schema demands, the answer must have each key of
// the schema and no other, except quorate. That is so of Slurm's own answers, and clients rely on it.
func validateWith(t testing.TB, schema *openapi3.Schema, text []byte) value {
	t.Helper()
	checked := decode(t, text)
	for _, problem := range compareKeys(schema, checked.raw, "") {
		t.Error(problem)
	}
	brief := openapi3.SetSchemaErrorMessageCustomizer(func(err *openapi3.SchemaError) string {
		return strings.Join(err.JSONPointer(), ".") + ": " + err.Reason
	})
	if err := schema.VisitJSON(checked.raw, openapi3.MultiErrors(), brief); err != nil {
		t.Errorf("the answer is not valid: %.2000v", err)
	}
	return decode(t, text)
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

// A value is a decoded answer, or a part of one.
type value struct {
	t    testing.TB
	path string
	raw  any
}

func decode(t testing.TB, text []byte) value {
	t.Helper()
	v := value{t: t}
	if err := json.Unmarshal(text, &v.raw); err != nil {
		t.Fatalf("%v in:\n%.2000s", err, text)
	}
	return v
}

// at returns the part at a path such as jobs.0.cpus.number, and ends the test if there is none.
func (v value) at(path string) value {
	v.t.Helper()
	for step := range strings.SplitSeq(path, ".") {
		found := false
		switch parent := v.raw.(type) {
		case map[string]any:
			v.raw, found = parent[step]
		case []any:
			i, err := strconv.Atoi(step)
			found = err == nil && i < len(parent)
			if found {
				v.raw = parent[i]
			}
		}
		v.path += "." + step
		if !found {
			v.t.Fatalf("the answer has no %s", v.path)
		}
	}
	return v
}

// items returns the items of an array.
func (v value) items() []value {
	v.t.Helper()
	array, isArray := v.raw.([]any)
	if !isArray {
		v.t.Fatalf("%s is not an array: %s", v.path, v)
	}
	items := make([]value, len(array))
	for i, item := range array {
		items[i] = value{v.t, fmt.Sprint(v.path, ".", i), item}
	}
	return items
}

// String returns a string as it is, and anything else as compact JSON. An object of set, infinite and number is written as *4,
// *infinite or *unset.
func (v value) String() string {
	if text, isText := v.raw.(string); isText {
		return text
	}
	if object, _ := v.raw.(map[string]any); len(object) == 3 && object["number"] != nil {
		switch {
		case object["infinite"] == true:
			return "*infinite"
		case object["set"] == true:
			return "*" + v.at("number").String()
		default:
			return "*unset"
		}
	}
	text, _ := json.Marshal(v.raw) // it was decoded from JSON
	return string(text)
}

// each returns what each item of an array has at a path, joined by spaces.
func (v value) each(path string) string {
	v.t.Helper()
	var texts []string
	for _, item := range v.items() {
		texts = append(texts, item.at(path).String())
	}
	return strings.Join(texts, " ")
}

// where returns the first item of an array that has this text at a path.
func (v value) where(path, text string) value {
	v.t.Helper()
	for _, item := range v.items() {
		if item.at(path).String() == text {
			return item
		}
	}
	v.t.Fatalf("no item of %s has %s = %s, only %s", v.path, path, text, v.each(path))
	return v
}

// facts are what some paths should hold, as value.String writes it.
type facts map[string]string

func (v value) expect(want facts) {
	v.t.Helper()
	for path, text := range want {
		if got := v.at(path); got.String() != text {
			v.t.Errorf("%s is %s, want %s", got.path, got, text)
		}
	}
}

// The check is only worth having if it takes what Slurm gives, and refuses what differs from that.
func TestTheCheckAgreesWithSlurm(t *testing.T) {
	t.Parallel()
	for file, schema := range map[string]string{
		"slurm-job-gpus-running": "openapi_job_info_resp", "slurm-job-pending": "openapi_job_info_resp",
		"slurm-node-with-gpus-model-mixed": "openapi_nodes_resp", "slurm-partitions": "openapi_partition_resp",
		"slurmdb-job-failed": "openapi_slurmdbd_jobs_resp",
	} {
		text, err := os.ReadFile(filepath.Join(os.Getenv("OPENAPI"), file+".json"))
		if err != nil {
			t.Fatal(err)
		}
		validate(t, latest, schema, text)
		if problems := compareKeys(schemaNamed(t, "v0.0.42", schema), decode(t, text).raw, ""); len(problems) == 0 {
			t.Errorf("%s passes for an older version", file)
		}
	}
}
