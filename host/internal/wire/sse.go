package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"strconv"
	"time"
)

// ErrTooLarge is a message past the size that its reader was given.
var ErrTooLarge = errors.New("message too large")

// Events reads messages from a stream of server-sent events.
type Events struct {
	LastID string        // of the last whole event: where a broken stream can be resumed
	Retry  time.Duration // how long the server asks us to wait before that

	lines   *bufio.Scanner
	limit   int
	scanned int  // how much of the pending line is known to hold no line end
	afterCR bool // a line feed that comes next belongs to the last line
	started bool
}

// NewEvents reads events of at most limit bytes.
func NewEvents(r io.Reader, limit int) *Events {
	e := &Events{lines: bufio.NewScanner(r), limit: limit}
	e.lines.Buffer(make([]byte, 0, 1024), limit+len("data: \r\n"))
	e.lines.Split(e.splitLine)
	return e
}

// Next is the data of the next message event, or io.EOF. An event that the
// stream ends in the middle of is returned too, since some servers leave out
// the last blank line; if it was cut short it will not parse.
func (e *Events) Next() ([]byte, error) {
	var data []byte
	message, id := true, e.LastID
	for e.lines.Scan() {
		line := e.lines.Bytes()
		if !e.started {
			line, e.started = bytes.TrimPrefix(line, []byte("\uFEFF")), true
		}
		if len(line) == 0 {
			e.LastID = id // any earlier, and resuming would skip an event that was cut short
			if message && len(bytes.TrimSpace(data)) > 0 {
				return data, nil
			}
			data, message = nil, true
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if len(data)+len(value) > e.limit {
				return nil, ErrTooLarge
			}
			data = append(append(data, value...), '\n')
		case "event":
			message = len(value) == 0 || string(value) == "message"
		case "id":
			if bytes.IndexByte(value, 0) < 0 {
				id = string(value)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				e.Retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
	switch err := e.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, ErrTooLarge
	case err != nil:
		return nil, err
	case message && len(bytes.TrimSpace(data)) > 0:
		return data, nil
	}
	return nil, io.EOF
}

// splitLine ends lines at CR, LF or both, and reads each byte once.
func (e *Events) splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	skip := 0
	if e.afterCR && len(data) > 0 && data[0] == '\n' {
		skip = 1
	}
	from := min(max(e.scanned, skip), len(data)) // at the end, the scanner drops what was pending
	if at := bytes.IndexAny(data[from:], "\r\n"); at >= 0 {
		end := from + at
		e.scanned, e.afterCR = 0, data[end] == '\r'
		return end + 1, data[skip:end], nil
	}
	if atEOF && len(data) > skip {
		e.scanned, e.afterCR = 0, false
		return len(data), data[skip:], nil
	}
	e.scanned = len(data)
	return 0, nil, nil
}
