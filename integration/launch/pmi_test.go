package launch

import (
	"strings"
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

// Each task puts 6,000 values of 1,000 bytes, and after the fence reads the last that every task put.
const pmiTask = `#!/bin/sh
ask() { echo "$1" >&3; read -r reply <&3; }
ask 'cmd=init pmi_version=1 pmi_subversion=1'
head -n6000 <&3 > /dev/null &
awk -v rank=$PMI_RANK 'BEGIN { for (i = 1; i <= 6000; i++) printf "cmd=put kvsname=k key=%d-%d value=%01000d\n", rank, i, rank }' >&3
wait
ask cmd=barrier_in
for rank in 0 1 2; do
	ask "cmd=get kvsname=k key=$rank-6000"
	echo "${#reply} ${reply##*00}"
done
`

func TestAFenceMayBeLargerThanAMessage(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: 3})
	got := sortedLines(c.Run("srun", "-N3", c.WriteFile("task", pmiTask)) + "\n")
	if want := strings.Repeat("1026 \n", 3) + strings.Repeat("1026 1\n", 3) + strings.Repeat("1026 2\n", 3); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
