package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// roomFor allows so many bytes, and notes the last size that it was told.
type roomFor struct{ most, last int64 }

var errFull = errors.New("full")

func (r *roomFor) Resize(size int64) error {
	if size > r.most {
		return errFull
	}
	r.last = size
	return nil
}

func TestLargeMessagesAreReadWholeAndWithinTheirRoom(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, size := range []int{1, 1023, 1024, chunkSize - 7, chunkSize - 6, chunkSize - 1, chunkSize, chunkSize + 1, 2*chunkSize - 6, 2 * chunkSize, 300_000} {
		text := make([]byte, size)
		for i := range text {
			text[i] = 'a' + byte(random.IntN(26))
		}
		event := func(stream string, sizes ...byte) func(Room) ([]byte, error) {
			return func(room Room) ([]byte, error) {
				events := NewEvents(chunked(stream, sizes, io.EOF), size)
				events.Room = room
				data, err := events.Next()
				return bytes.TrimSuffix(data, lineFeed), err
			}
		}
		data := "data: " + string(text)
		for name, read := range map[string]func(Room) ([]byte, error){
			"declared":      func(r Room) ([]byte, error) { return ReadBodyInto(r, bytes.NewReader(text), int64(size), int64(size)) },
			"undeclared":    func(r Room) ([]byte, error) { return ReadBodyInto(r, bytes.NewReader(text), -1, int64(size)) },
			"event":         event(data+"\r\n\r\n", 255, 0),
			"unended":       event(data),
			"after another": event(": " + strings.Repeat("data: x", size) + "\nevent: other\n" + data + "\n\n" + data + "\n\n"),
		} {
			room := &roomFor{most: int64(size) + 1}
			if got, err := read(room); err != nil || !bytes.Equal(got, text) || room.last < int64(size) {
				t.Errorf("%s, %d bytes: got %d in a room of %d, %v", name, size, len(got), room.last, err)
			}
			if _, err := read(&roomFor{most: int64(size) - 1}); !errors.Is(err, errFull) {
				t.Errorf("%s, %d bytes without room: %v", name, size, err)
			}
		}
	}
}

func TestPartsAreTheFrameWithoutACopy(t *testing.T) {
	for _, size := range []int{1, 4 << 20} {
		m := &Message{ID: rawjson.Value("1"), Method: "m", Params: rawjson.Empty.With("a", rawjson.Quote(strings.Repeat("x", size))), Changes: rawjson.Value(`{"b":1}`)}
		parts, want := m.Parts("data: ", "\n"), m.Frame("data: ", "\n")
		var written bytes.Buffer
		n, err := parts.WriteTo(&written)
		read, _ := io.ReadAll(parts.Reader())
		if err != nil || int(n) != len(want) || parts.Len() != len(want) || !bytes.Equal(written.Bytes(), want) || !bytes.Equal(read, want) {
			t.Errorf("with %d bytes, the parts are not the frame: %v", size, err)
		}
		if !bytes.HasSuffix(want, []byte(`x","b":1}}`+"\n")) {
			t.Errorf("the frame ends in %s", want[len(want)-20:])
		}
		m.Params[6] = 'y'
		if read, _ = io.ReadAll(parts.Reader()); size > rawjson.LargeSize && bytes.Equal(read, want) {
			t.Error("a large value was copied")
		}
	}
}

func TestParamsHaveABoundedNumberOfMembers(t *testing.T) {
	params := rawjson.Empty
	for i := range maxUnknownNames + 1 {
		params = params.With(string(rawjson.Encode(i)), rawjson.Yes)
	}
	m := &Message{ID: rawjson.Value("1"), Method: Ping, Params: params}
	if _, err := ReadClient(m.Frame("", ""), rawjson.DefaultDepth); err == nil || !strings.Contains(err.Error(), "more than 1024 members") {
		t.Errorf("got %v", err)
	}
}
