package wire

import "github.com/toolgate-mcp/toolgate/host/internal/rawjson"

// Room is asked before a message in memory grows to size bytes, and told when it
// has been dropped. Its error ends the reading. A nil Room allows everything.
type Room interface {
	Resize(size int64) error
}

func makeRoom(room Room, size int64) error {
	if room == nil {
		return nil
	}
	return room.Resize(size)
}

// chunkSize is the most that is read before its Room is asked.
const chunkSize = 32 << 10

// Buffer collects a message of unknown length. It keeps the parts apart until the
// end, since growing one slice would leave several times the message as garbage.
type Buffer struct {
	Room Room

	full [][]byte
	last []byte
	size int64
}

// Len is the bytes collected.
func (b *Buffer) Len() int64 { return b.size }

// Add copies in the next part, if there is room for it.
func (b *Buffer) Add(part []byte) error {
	if err := makeRoom(b.Room, b.size+int64(len(part))); err != nil {
		return err
	}
	if b.size == 0 {
		b.last = make([]byte, 0, len(part)+1) // a line end may follow
	}
	b.size += int64(len(part))
	for len(b.last)+len(part) > max(cap(b.last), chunkSize) {
		fits := max(cap(b.last), chunkSize) - len(b.last)
		b.full, part = append(b.full, append(b.last, part[:fits]...)), part[fits:]
		b.last = make([]byte, 0, chunkSize)
	}
	b.last = append(b.last, part...)
	return nil
}

// Parts empties the buffer, and returns what it held. The room stays taken.
func (b *Buffer) Parts() [][]byte {
	parts := append(b.full, b.last) //nolint:gocritic // the buffer lets go of it
	*b = Buffer{Room: b.Room}
	return parts
}

// Bytes is Parts in one piece.
func (b *Buffer) Bytes() []byte {
	if b.size >= rawjson.HugeSize {
		defer rawjson.BeginCopy()()
	}
	if b.full != nil {
		data := rawjson.Allocate(int(b.size))
		for _, part := range b.Parts() {
			data = append(data, part...)
		}
		return data
	}
	data := b.last
	*b = Buffer{Room: b.Room}
	return data
}
