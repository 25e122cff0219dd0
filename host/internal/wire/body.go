package wire

import (
	"errors"
	"io"

	"github.com/toolgate-mcp/toolgate/host/internal/rawjson"
)

// ReadBody reads an HTTP body of at most limit bytes, whose declared length may be -1.
func ReadBody(body io.Reader, declared, limit int64) ([]byte, error) {
	return ReadBodyInto(nil, body, declared, limit)
}

// ReadBodyInto is ReadBody within a Room, which a declared length takes at once.
func ReadBodyInto(room Room, body io.Reader, declared, limit int64) ([]byte, error) {
	if declared > limit {
		return nil, ErrTooLarge
	}
	if declared < 0 {
		return readUndeclared(room, body, limit)
	}
	if err := makeRoom(room, declared); err != nil {
		return nil, err
	}
	// A promise alone gets little memory. One byte more shows the end or the excess.
	data, err := fill(body, make([]byte, 0, min(declared+1, chunkSize)))
	if err == nil && int64(len(data)) <= declared {
		data, err = fill(body, append(rawjson.Allocate(int(declared+1)), data...))
	}
	switch {
	case int64(len(data)) > declared:
		return nil, ErrTooLarge
	case !errors.Is(err, io.EOF):
		return nil, err
	}
	return data, nil
}

func readUndeclared(room Room, body io.Reader, limit int64) ([]byte, error) {
	all, part := Buffer{Room: room}, make([]byte, 0, min(limit+1, 1024))
	for {
		var err error
		part, err = fill(body, part[:0])
		ended := errors.Is(err, io.EOF)
		switch {
		case all.Len()+int64(len(part)) > limit:
			return nil, ErrTooLarge
		case err != nil && !ended:
			return nil, err
		case ended && all.Len() == 0:
			return part, makeRoom(room, int64(len(part)))
		}
		if err := all.Add(part); err != nil {
			return nil, err
		}
		if ended {
			return all.Bytes(), nil
		}
		if size := min(limit+1-all.Len(), 4*int64(cap(part)), chunkSize); size != int64(cap(part)) {
			part = make([]byte, 0, size)
		}
	}
}

// fill reads until data is full or there is an error. Unlike io.ReadFull, it tells
// a body's end from its breaking off.
func fill(body io.Reader, data []byte) (_ []byte, err error) {
	for len(data) < cap(data) && err == nil {
		var n int
		n, err = body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
	}
	return data, err
}
