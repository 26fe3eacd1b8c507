//go:build rest

package slurm

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/quorate/quorate/rpc/slurmschema"
)

func init() { checkOutput = checkSchema }

// checkSchema checks any output that is in Slurm's schema against the document of its version. The tests here print only jobs so.
func checkSchema(t testing.TB, stdout string) {
	t.Helper()
	var answer struct {
		Meta struct {
			Plugin struct {
				DataParser string `json:"data_parser"`
			}
		}
	}
	if json.Unmarshal([]byte(stdout), &answer) != nil || answer.Meta.Plugin.DataParser == "" {
		return
	}
	version := strings.TrimPrefix(answer.Meta.Plugin.DataParser, "data_parser/")
	for _, problem := range slurmschema.Check(slurmschema.Named(t, version, "openapi_job_info_resp"), []byte(stdout)) {
		t.Error(problem)
	}
}
