package upstream

import (
	"bufio"
	"io"
	"strings"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

const (
	maxStderrLine      = 2000
	stderrLinesPerTick = 200
	shortestSecret     = 8
)

// envBlanker removes the values that a child was given as environment.
func envBlanker(env map[string]string) *strings.Replacer {
	var secrets []string
	for _, value := range env {
		for line := range strings.Lines(value) { // stderr is read by the line
			if line = strings.TrimSpace(line); len(line) >= shortestSecret {
				secrets = append(secrets, line)
			}
		}
	}
	return diag.Blanker(secrets)
}

// logStderr always drains the pipe, or the child would block. It logs a bounded share of it.
func logStderr(c *conn, stderr io.Reader) {
	scrub := envBlanker(c.server.Env)
	lines := bufio.NewReaderSize(stderr, 16<<10)
	var tick time.Time
	for count, continued := 0, false; ; {
		line, more, err := lines.ReadLine()
		if err != nil {
			return
		}
		if time.Since(tick) > time.Second {
			tick, count = time.Now(), 0
		}
		if !continued && len(line) > 0 {
			if count++; count <= stderrLinesPerTick {
				c.log.Info("upstream stderr", "line", diag.Clip(scrub.Replace(string(line)), maxStderrLine))
			} else if count == stderrLinesPerTick+1 {
				c.log.Warn("upstream stderr is flooding; dropping lines for a second")
			}
		}
		continued = more
	}
}
