package label

import (
	"strings"
	"testing"
)

func TestEachLineIsLabelledOnce(t *testing.T) {
	long := strings.Repeat("x", 2*longestLine)
	for input, want := range map[string]string{
		"": "", "a\n\nb\n": "3: a\n3: \n3: b\n", "a\nb": "3: a\n3: b\n", long + "\nb\n": "3: " + long + "\n3: b\n", long: "3: " + long + "\n",
	} {
		var got strings.Builder
		if err := copyLabelled(&got, strings.NewReader(input), "3: "); err != nil || got.String() != want {
			t.Errorf("%.20q gives %.20q, %v", input, got.String(), err)
		}
	}
}
