package wire

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

// FuzzLarge holds the parser of large messages to the library's.
func FuzzLarge(f *testing.F) {
	for _, text := range []string{
		` { "a" : [ 1 , "x y\" " , {"a":{"a":1},"b":"a"} ] , "b":"\\" } `, `{"a":1,"\u0061":2}`, `{"a":{"b":1,"c":{},"b":2}}`, `[{"a":1},{"a":1}]`,
		`{"a":{"x":1},"x":2,"a":3}`, `{"":1,"":2}`, `{"a":"\ud800"}`, "\"\xff\"", `{} {}`, `1 2`, `{}]`, `{"a":1`, ``, ` `, "\v1", `"a":`, `{"a":"}","b":"{"}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, spaced := survey(data, len(data))
		want, wantErr := parseSmall(bytes.Clone(data), spaced)
		got, err := parseLarge(bytes.Clone(data), spaced)
		if (err == nil) != (wantErr == nil) || err == nil && !bytes.Equal(got, want) {
			t.Fatalf("got %q, %v; want %q, %v", got, err, want, wantErr)
		}
	})
}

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
		m := &Message{ID: Value("1"), Method: "m", Params: Empty.With("a", Quote(strings.Repeat("x", size))), Changes: Value(`{"b":1}`)}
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
		if read, _ = io.ReadAll(parts.Reader()); size > largeSize && bytes.Equal(read, want) {
			t.Error("a large value was copied")
		}
	}
}

func TestWithAllSetsEachMemberOnce(t *testing.T) {
	if got, want := Value(`{"d":0,"\u0061":1,"b":null}`).WithAll(Value(`{"c":3,"a":4,"d":null,"e":null}`)), `{"\u0061":4,"b":null,"c":3}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestParamsHaveABoundedNumberOfMembers(t *testing.T) {
	params := Empty
	for i := range maxUnknownNames + 1 {
		params = params.With(string(Encode(i)), Yes)
	}
	m := &Message{ID: Value("1"), Method: Ping, Params: params}
	if _, err := ReadClient(m.Frame("", ""), DefaultDepth); err == nil || !strings.Contains(err.Error(), "more than 1024 members") {
		t.Errorf("got %v", err)
	}
}
