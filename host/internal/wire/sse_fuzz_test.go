package wire

import (
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

// FuzzEvents holds Events to a reader that sees the whole stream at once,
// however the stream is cut into reads and whether it ends or breaks.
func FuzzEvents(f *testing.F) {
	const stream = "\uFEFFdata: 1\n\n: comment\nid: 7\nretry: 250\ndata\n\nevent: other\ndata: no\n\nevent: message\ndata:2\ndata:  3\n\ndata: 4"
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		f.Add(strings.ReplaceAll(stream, "\n", lineEnd), []byte{0, 3}, uint16(100), false)
	}
	f.Add("data: 12\r\ndata: 34\r\n\r\n", []byte{8}, uint16(4), true)
	f.Add("\r\ndata: "+strings.Repeat("x", 1100)+"\r\n\r\n", []byte{255}, uint16(1100), false)
	f.Fuzz(func(t *testing.T, stream string, sizes []byte, limit uint16, breaks bool) {
		end := io.EOF
		if breaks {
			end = io.ErrUnexpectedEOF
		}
		want, longestLine := naiveEvents(stream, int(limit), end)
		got := observe(NewEvents(chunked(stream, sizes, end), int(limit)))
		// A line that no event within the limit needs may be refused, whatever its field.
		if last := len(got) - 1; errors.Is(got[last].err, ErrTooLarge) && longestLine > int(limit)+len("data: ") && last < len(want) {
			got, want = got[:last], want[:last]
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got  %#v\nwant %#v", got, want)
		}
	})
}

// observation is all that a caller sees after one call of Next.
type observation struct {
	data, lastID string
	retry        time.Duration
	err          error
}

func observe(events *Events) (all []observation) {
	for {
		data, err := events.Next()
		if all = append(all, observation{string(data), events.LastID, events.Retry, err}); err != nil {
			return all
		}
	}
}

func chunked(stream string, sizes []byte, end error) io.Reader {
	var chunks []io.Reader
	for i := 0; len(sizes) > 0 && stream != ""; i++ {
		size := min(int(sizes[i%len(sizes)])+1, len(stream))
		chunks, stream = append(chunks, strings.NewReader(stream[:size])), stream[size:]
	}
	return io.MultiReader(append(chunks, strings.NewReader(stream), iotest.ErrReader(end))...)
}

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	sseField = regexp.MustCompile(`^([^:]*):? ?(.*)$`)
)

// naiveEvents follows the HTML standard, except that it skips blank data and
// keeps the data of a last event that lacks its blank line.
func naiveEvents(stream string, limit int, end error) (all []observation, longestLine int) {
	var now observation
	var kind, id string
	dispatch := func() {
		if (kind == "" || kind == "message") && strings.TrimSpace(now.data) != "" {
			all = append(all, now)
		}
		now.data, kind = "", ""
	}
	for line := range strings.Lines(lineEnds.Replace(stream)) {
		longestLine = max(longestLine, len(strings.TrimSuffix(line, "\n")))
	}
	for line := range strings.Lines(lineEnds.Replace(strings.TrimPrefix(stream, "\uFEFF"))) {
		text := strings.TrimSuffix(line, "\n")
		parts := sseField.FindStringSubmatch(text)
		switch field, value := parts[1], parts[2]; {
		case text == "":
			now.lastID = id
			dispatch()
		case field == "data":
			if now.data += value + "\n"; len(now.data)-1 > limit {
				return append(all, observation{"", now.lastID, now.retry, ErrTooLarge}), longestLine
			}
		case field == "event":
			kind = value
		case field == "id" && !strings.Contains(value, "\x00"):
			id = value
		case field == "retry" && strings.Trim(value, "0123456789") == "":
			if ms, err := strconv.ParseInt(value, 10, 32); err == nil {
				now.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
	if errors.Is(end, io.EOF) {
		dispatch()
	}
	return append(all, observation{"", now.lastID, now.retry, end}), longestLine
}
