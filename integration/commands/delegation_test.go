package commands

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestRecipeColdFront(t *testing.T) {
	t.Parallel()
	runRecipe(t, harness.Start(t, harness.Options{Env: harness.KnowingNames(t)}), "ColdFront as a coordinator")
}

func TestExamplesOfDelegation(t *testing.T) {
	t.Parallel()
	runExamples(t, harness.Start(t, harness.Options{Env: harness.KnowingNames(t)}), "delegation.md", readPage(t, "delegation.md"))
}
