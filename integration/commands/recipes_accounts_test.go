package commands

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestRecipesForAccounts(t *testing.T) {
	t.Parallel()
	for _, heading := range []string{"A condo with scavenging", "A yearly allocation"} {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			runRecipe(t, harness.Start(t, harness.Options{Nodes: 2, CPUs: 4}), heading)
		})
	}
}
