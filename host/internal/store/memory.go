package store

// InMemory is a Tx that reads and writes a map.
func InMemory(records map[string][]byte) Tx { return Tx{memory(records)} }

type memory map[string][]byte

func (m memory) get(key string) ([]byte, error) { return m[key], nil }

func (m memory) between(from, before string) (map[string][]byte, error) {
	found := map[string][]byte{}
	for key, value := range m {
		if from <= key && key < before {
			found[key] = value
		}
	}
	return found, nil
}

func (m memory) put(key string, value []byte) error {
	m[key] = append([]byte{}, value...)
	return nil
}

func (m memory) delete(key string) error {
	delete(m, key)
	return nil
}
