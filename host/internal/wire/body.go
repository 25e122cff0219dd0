package wire

import (
	"io"
	"slices"
)

// ReadBody reads an HTTP body of at most limit bytes, whose declared length may
// be -1. A promised length alone gets no more than 64 KiB.
func ReadBody(body io.Reader, declared, limit int64) ([]byte, error) {
	if declared > limit {
		return nil, ErrTooLarge
	}
	most := limit + 1 // one byte more, to see the end or the excess
	size := int64(1024)
	if declared >= 0 {
		most = declared + 1
		size = min(most, 64<<10)
	}
	data := make([]byte, 0, size)
	for {
		n, err := body.Read(data[len(data):cap(data)])
		data = data[:len(data)+n]
		switch {
		case int64(len(data)) >= most:
			return nil, ErrTooLarge
		case err == io.EOF:
			return data, nil
		case err != nil:
			return nil, err
		case len(data) == cap(data) && declared >= 0: // the sender has shown that it means it
			data = slices.Grow(data, int(most)-len(data))
		case len(data) == cap(data):
			data = slices.Grow(data, int(min(most-int64(len(data)), 7*int64(len(data)))))
		}
	}
}
