package ops

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// progressBar redraws one line of a terminal as jobs are worked through.
type progressBar struct {
	mu          sync.Mutex
	out         io.Writer
	done, total int
	drawn       time.Time
}

// newProgressBar returns a bar for so many jobs. It draws only on a terminal.
func newProgressBar(total int, stderr io.Writer) *progressBar {
	if file, is := stderr.(*os.File); is && term.IsTerminal(int(file.Fd())) {
		return &progressBar{out: stderr, total: total}
	}
	return &progressBar{out: io.Discard, total: total}
}

func (b *progressBar) step() {
	const width = 40
	b.mu.Lock()
	defer b.mu.Unlock()
	b.done++
	if time.Since(b.drawn) > 100*time.Millisecond {
		b.drawn = time.Now()
		fmt.Fprintf(b.out, "\r[%-*s] %d of %d jobs", width, strings.Repeat("#", width*b.done/b.total), b.done, b.total)
	}
}

func (b *progressBar) erase() { fmt.Fprint(b.out, "\r\x1b[K") }
