package commands

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestRecipeWeeklyClass(t *testing.T) {
	t.Parallel()
	runRecipe(t, harness.Start(t, harness.Options{Nodes: 2, CPUs: 4}), "A weekly class")
}
