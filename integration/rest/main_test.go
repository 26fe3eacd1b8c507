//go:build rest

package rest

import (
	"testing"

	"github.com/quorate/quorate/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
