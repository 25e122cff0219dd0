package store

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
)

// Codec reads one sort of record: JSON that starts with its format's version.
// Its methods take the results of a Get or a List, error included.
type Codec[T any] struct {
	Noun     string // for messages, such as "handle"
	Newest   int
	FormatOf func(*T) int
}

// Decode is nil if there is no such record.
func (c Codec[T]) Decode(data []byte, err error) (*T, error) {
	if data == nil || err != nil {
		return nil, err
	}
	record := new(T)
	err = json.Unmarshal(data, record)
	switch format := c.FormatOf(record); {
	case format > c.Newest: // first, since a newer shape need not decode
		return nil, fmt.Errorf("a stored %s has format %d and this toolgate knows formats up to %d; use a newer toolgate", c.Noun, format, c.Newest)
	case err != nil:
		return nil, fmt.Errorf("a stored %s is damaged: %w", c.Noun, err)
	case format < 1:
		return nil, fmt.Errorf("a stored %s is damaged: it has no format", c.Noun)
	}
	return record, nil
}

// DecodeAll has the records by key.
func (c Codec[T]) DecodeAll(stored map[string][]byte, err error) (map[string]*T, error) {
	if err != nil {
		return nil, err
	}
	records := make(map[string]*T, len(stored))
	for key, data := range stored {
		if records[key], err = c.Decode(data, nil); err != nil {
			return nil, fmt.Errorf("record %q: %w", key, err)
		}
	}
	return records, nil
}

// DecodeValues has the records in no order.
func (c Codec[T]) DecodeValues(stored map[string][]byte, err error) ([]*T, error) {
	records, err := c.DecodeAll(stored, err)
	return slices.Collect(maps.Values(records)), err
}
