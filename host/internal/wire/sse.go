package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"strconv"
	"time"
)

// ErrTooLarge is a message past the size that its reader was given.
var ErrTooLarge = errors.New("message too large")

// Bookmark is where a broken stream can be resumed.
type Bookmark struct {
	LastID string        // of the last whole event
	Retry  time.Duration // how long the server asks us to wait before that
}

// Events reads messages from a stream of server-sent events.
type Events struct {
	Bookmark
	Room Room // for the event that is being read

	lines   *bufio.Scanner
	limit   int64
	scanned int  // how much of the pending line is known to hold no line end
	afterCR bool // a line feed that comes next belongs to the last line
	partial bool // the scanner's token is not the end of its line
	started bool
}

// NewEvents reads events of at most limit bytes.
func NewEvents(r io.Reader, limit int) *Events {
	e := &Events{lines: bufio.NewScanner(r), limit: int64(limit)}
	e.lines.Buffer(make([]byte, 0, 1024), 2*chunkSize)
	e.lines.Split(e.splitLine)
	return e
}

// Next is the data of the next message event, or io.EOF. An event that the
// stream ends in the middle of is returned too, since some servers leave out
// the last blank line; if it was cut short it will not parse.
func (e *Events) Next() ([]byte, error) {
	data := Buffer{Room: e.Room}
	message, id := true, e.LastID
	for e.lines.Scan() {
		line := e.lines.Bytes()
		if !e.started {
			line, e.started = bytes.TrimPrefix(line, []byte("\uFEFF")), true
		}
		if len(line) == 0 {
			e.LastID = id // any earlier, and resuming would skip an event that was cut short
			if whole := data.Bytes(); message && len(bytes.TrimSpace(whole)) > 0 {
				return whole, nil
			}
			_ = makeRoom(e.Room, 0) // giving back cannot fail
			message = true
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if err := e.readData(&data, value); err != nil {
				return nil, err
			}
		case "event":
			message = len(value) == 0 || string(value) == "message"
		case "id":
			if e.partial {
				return nil, ErrTooLarge
			}
			if bytes.IndexByte(value, 0) < 0 {
				id = string(value)
			}
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 31); err == nil {
				e.Retry = time.Duration(ms) * time.Millisecond
			}
		}
		for e.partial && e.lines.Scan() { //nolint:revive // the rest of a long line is skipped
		}
	}
	if whole := data.Bytes(); e.lines.Err() == nil && message && len(bytes.TrimSpace(whole)) > 0 {
		return whole, nil
	}
	return nil, cmp.Or(e.lines.Err(), io.EOF)
}

// readData adds a line of data, from its first part to its end.
func (e *Events) readData(data *Buffer, part []byte) error {
	for ; ; part = e.lines.Bytes() {
		if data.Len()+int64(len(part)) > e.limit {
			return ErrTooLarge
		}
		if err := data.Add(part); err != nil {
			return err
		}
		if !e.partial || !e.lines.Scan() {
			return data.Add(lineFeed)
		}
	}
}

var lineFeed = []byte("\n")

// splitLine ends lines at CR, LF or both, and reads each byte once. It yields a
// long line in parts, so that the scanner never holds a whole message.
func (e *Events) splitLine(data []byte, atEOF bool) (advance int, line []byte, err error) {
	skip := 0
	if e.afterCR && len(data) > 0 && data[0] == '\n' {
		skip = 1
	}
	from := min(max(e.scanned, skip), len(data)) // at the end, the scanner drops what was pending
	if at := bytes.IndexAny(data[from:], "\r\n"); at >= 0 {
		end := from + at
		e.scanned, e.afterCR, e.partial = 0, data[end] == '\r', false
		return end + 1, data[skip:end], nil
	}
	if atEOF && len(data) > skip || len(data) >= chunkSize {
		e.scanned, e.afterCR, e.partial = 0, false, !atEOF
		return len(data), data[skip:], nil
	}
	e.scanned = len(data)
	return 0, nil, nil
}
