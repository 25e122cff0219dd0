package cli

import (
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mattn/go-isatty"
)

// progressInterval also keeps a quick command from showing anything.
const progressInterval = 200 * time.Millisecond

// progress is a running count on a terminal. It is safe for concurrent use.
type progress struct {
	count atomic.Int64
	Done  func() // erases the count, and may be called more than once
}

// progress shows "label: N" on stderr if that is a terminal. Call Done before printing anything else.
func (a *app) progress(label string) *progress {
	if !isTerminalOutput(a.stderr) {
		return &progress{Done: func() {}}
	}
	return startProgress(a.stderr, label)
}

func isTerminalOutput(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && isatty.IsTerminal(file.Fd())
}

func startProgress(w io.Writer, label string) *progress {
	p, done := new(progress), make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() { p.draw(w, label, done) })
	p.Done = sync.OnceFunc(func() {
		close(done)
		drawing.Wait()
	})
	return p
}

// Step counts one more.
func (p *progress) Step() { p.count.Add(1) }

func (p *progress) draw(w io.Writer, label string, done <-chan struct{}) {
	for width := 0; ; {
		select {
		case <-time.After(progressInterval):
			width, _ = fmt.Fprintf(w, "\r%s: %d", label, p.count.Load())
		case <-done:
			if width > 0 {
				fmt.Fprintf(w, "\r%*s\r", width-1, "")
			}
			return
		}
	}
}
