//go:build rest

package rest

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/quorate/quorate/rpc/slurmschema"
)

const latest = "v0.0.44"

// validate decodes an answer, and checks it against the named schema as validateWith does.
func validate(t testing.TB, version, name string, text []byte) value {
	t.Helper()
	return validateWith(t, slurmschema.Named(t, version, name), text)
}

// validateWith checks an answer against a schema, and decodes it.
func validateWith(t testing.TB, schema *openapi3.Schema, text []byte) value {
	t.Helper()
	for _, problem := range slurmschema.Check(schema, text) {
		t.Error(problem)
	}
	return decode(t, text)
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
		if problems := slurmschema.Check(slurmschema.Named(t, "v0.0.42", schema), text); len(problems) == 0 {
			t.Errorf("%s passes for an older version", file)
		}
	}
}
