package wire

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func readAll(events *Events) (all []string, err error) {
	for {
		data, err := events.Next()
		if err != nil {
			return all, err
		}
		all = append(all, strings.TrimSpace(string(data)))
	}
}

func TestEventsInEverySpelling(t *testing.T) {
	const stream = "\uFEFFdata: 1\n\n: comment\n\nid: 7\nretry: 250\ndata:\n\nevent: other\ndata: no\n\nevent: message\ndata:2\ndata: 3\n\ndata: 4\n\ndata: 5"
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		text := strings.ReplaceAll(stream, "\n", lineEnd)
		for _, reader := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			events := NewEvents(reader, 100)
			all, err := readAll(events)
			if !errors.Is(err, io.EOF) || !slices.Equal(all, []string{"1", "2\n3", "4", "5"}) || events.LastID != "7" || events.Retry != 250*time.Millisecond {
				t.Errorf("with %q: got %q, %v, id %q, retry %v", lineEnd, all, err, events.LastID, events.Retry)
			}
		}
	}
}

func TestEventsAreBounded(t *testing.T) {
	line := func(size int) string { return "data: " + strings.Repeat("x", size) + "\r\n" }
	for stream, want := range map[string]error{
		line(2000) + "\r\n" + line(2000): io.EOF, line(2001): ErrTooLarge, line(9000): ErrTooLarge, line(1000) + line(1000): ErrTooLarge,
	} {
		if _, err := readAll(NewEvents(strings.NewReader(stream), 2000)); !errors.Is(err, want) {
			t.Errorf("a stream of %d bytes: got %v, want %v", len(stream), err, want)
		}
	}
}

func TestBodiesAreBounded(t *testing.T) {
	const limit = 100_000
	for _, size := range []int{0, 1, 1024, 64 << 10, limit, limit + 1} {
		for _, declared := range []int{-1, size} {
			text := strings.Repeat("x", size)
			data, err := ReadBody(iotest.HalfReader(strings.NewReader(text)), int64(declared), limit)
			if size > limit && !errors.Is(err, ErrTooLarge) || size <= limit && (err != nil || string(data) != text) {
				t.Errorf("%d bytes declared as %d: got %d, %v", size, declared, len(data), err)
			}
		}
	}
	if data, err := ReadBody(strings.NewReader("x"), 1<<30, 1<<30); err != nil || cap(data) > 64<<10 {
		t.Errorf("a promise of 1 GiB took %d bytes: %v", cap(data), err)
	}
	if _, err := ReadBody(iotest.ErrReader(io.ErrUnexpectedEOF), 5, limit); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a cut body: %v", err)
	}
}
