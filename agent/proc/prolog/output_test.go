package prolog

import (
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestOutputIsObeyed(t *testing.T) {
	const output = "export A=1 2 \n  export\tB=x=y\r\nexport C='q'\nunset HOME \nunset HO\nprint  hello\n+ export D=1\nexport E\nexports F=1\nexport A2=\nexport PATH=last"
	var printed strings.Builder
	i := &interpreter{variables: []string{"HOME=/h", "HOST=h", "PATH=/bin"}, printed: &printed}
	_, _ = io.Copy(i, iotest.OneByteReader(strings.NewReader(output)))
	i.finish()
	want := []string{"HOST=h", "A=1 2 ", "B=x=y", "C='q'", "A2=", "PATH=last"}
	if !slices.Equal(i.variables, want) || printed.String() != "hello\n" || i.lastOther != "exports F=1" || i.err != nil {
		t.Errorf("got %q, printed %q, other %q, %v", i.variables, printed.String(), i.lastOther, i.err)
	}
}

func TestWhatNoProgramCouldGetIsRefused(t *testing.T) {
	for output, want := range map[string]string{
		"export A=" + strings.Repeat("x", longestLine) + "\n":                   "exports too much",
		strings.Repeat("export A="+strings.Repeat("x", longestLine/2)+"\n", 40): "exports too much",
		"export A=\x00\n": "NUL",
	} {
		i := &interpreter{}
		_, _ = i.Write([]byte(output))
		if i.err == nil || !strings.Contains(i.err.Error(), want) {
			t.Errorf("%.20q: %v, want %s", output, i.err, want)
		}
	}
}
