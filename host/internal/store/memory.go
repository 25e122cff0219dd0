package store

import (
	"maps"
	"slices"
)

// InMemory is a Tx that reads and writes a map.
func InMemory(records map[string][]byte) Tx { return Tx{memory(records)} }

type memory map[string][]byte

func (m memory) Get(key string) ([]byte, error) { return m[key], nil }

func (m memory) Range(from, before string, limit int) (map[string][]byte, error) {
	found := map[string][]byte{}
	for key, value := range m {
		if from <= key && key < before {
			found[key] = value
		}
	}
	return first(found, limit), nil
}

func (m memory) Put(key string, value []byte) error {
	m[key] = append([]byte{}, value...)
	return nil
}

func (m memory) Delete(key string) error {
	delete(m, key)
	return nil
}

// first removes from found all but the records with the lowest keys.
func first(found map[string][]byte, limit int) map[string][]byte {
	if limit != noLimit && len(found) > limit {
		for _, key := range slices.Sorted(maps.Keys(found))[limit:] {
			delete(found, key)
		}
	}
	return found
}

// buffered keeps writes in memory, and shows them over what it reads.
type buffered struct {
	reader
	writes memory // nil for a deletion
}

func (b *buffered) Put(key string, value []byte) error { return b.writes.Put(key, value) }

func (b *buffered) Delete(key string) error {
	b.writes[key] = nil
	return nil
}

func (b *buffered) Get(key string) ([]byte, error) {
	if value, written := b.writes[key]; written {
		return value, nil
	}
	return b.reader.Get(key)
}

func (b *buffered) Range(from, before string, limit int) (map[string][]byte, error) {
	written, _ := b.writes.Range(from, before, noLimit)
	wanted := limit
	if limit != noLimit {
		wanted += len(written) // each may delete one that is read
	}
	found, err := b.reader.Range(from, before, wanted)
	if err != nil {
		return nil, err
	}
	for key, value := range written {
		if found[key] = value; value == nil {
			delete(found, key)
		}
	}
	return first(found, limit), nil
}
