package relay

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

type inputLine struct {
	text []byte
	err  error
}

// readInput reads in a goroutine of its own, since a read from stdin cannot be interrupted.
func (r *relay) readInput(ctx context.Context, in io.Reader) error {
	lines := make(chan inputLine)
	go func() {
		for reader := bufio.NewReaderSize(in, 64<<10); ; {
			text, err := readLine(reader)
			select {
			case lines <- inputLine{text, err}:
			case <-ctx.Done():
				return
			}
			if err != nil && !errors.Is(err, wire.ErrTooLarge) {
				return
			}
		}
	}()
	for {
		select {
		case <-ctx.Done():
			return nil
		case line := <-lines:
			switch {
			case line.err == nil:
				r.accept(ctx, line.text)
			case errors.Is(line.err, wire.ErrTooLarge):
				r.refuseLine(nil, wire.Errorf(wire.CodePastBound, "toolgate relay takes lines of at most %d MiB", maxLine>>20))
			case errors.Is(line.err, io.EOF):
				return nil
			default:
				return fmt.Errorf("reading from the client: %w", line.err)
			}
		}
	}
}

// readLine skips the rest of a line that is too long, so that the next can be read.
func readLine(reader *bufio.Reader) (line []byte, err error) {
	tooLong := false
	for more := true; more; {
		var part []byte
		if part, more, err = reader.ReadLine(); err != nil && len(line) == 0 {
			return nil, err
		}
		if tooLong = tooLong || len(line)+len(part) > maxLine; !tooLong {
			line = append(line, part...)
		}
	}
	if tooLong {
		return nil, wire.ErrTooLarge
	}
	return line, nil
}

func (r *relay) accept(ctx context.Context, line []byte) {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF")))
	if len(line) == 0 {
		return
	}
	m, err := wire.ReadClient(bytes.Clone(line), maxDepth)
	if err != nil {
		r.refuseLine(line, err)
		return
	}
	r.dispatch(ctx, &m.Message)
}

// refuseLine looks for the id with a lenient parser, or the client would wait for ever.
func (r *relay) refuseLine(line []byte, cause error) {
	var request struct {
		ID     rawjson.Value
		Method string
	}
	if json.Unmarshal(line, &request) != nil || request.Method == "" || request.ID == nil {
		request.ID = rawjson.Value("null")
	}
	r.write(&wire.Message{ID: request.ID, Reply: wire.Failure(cause)})
}

// write sends the client a whole line.
func (r *relay) write(m *wire.Message) {
	line := m.Frame("", "\n")
	r.writing.Lock()
	defer r.writing.Unlock()
	if _, err := r.out.Write(line); err != nil {
		r.stop(fmt.Errorf("writing to the client: %w", err))
	}
}
