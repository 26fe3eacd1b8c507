package placement

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
