package admission

import (
	"strings"
	"testing"
)

func TestARefusalNamesNothingPrivate(t *testing.T) {
	const partitions = `
partitions: [{name: batch}, {name: condo, allow_accounts: [secret]}, {name: urgent, allow_qos: [secret]}, {name: club, allow_groups: [secret]}]`
	for _, row := range []struct{ private, partition, hidden string }{
		{"accounts", "condo", "secret"},
		{"partitions", "condo", "secret"},
		{"partitions", "urgent", "secret"},
		{"partitions", "club", "secret"},
		{"partitions", "condi", "condo"},
	} {
		for private, named := range map[string]bool{"jobs": true, row.private: false} {
			failure := newCluster(t, "private_data: "+private+partitions).refusal(`partitions: "` + row.partition + `"`)
			if failure == nil || strings.Contains(failure.Message, row.hidden) != named {
				t.Errorf("with private %s, partition %s gives %v", private, row.partition, failure)
			}
		}
	}
}
