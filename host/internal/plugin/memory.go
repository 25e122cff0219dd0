package plugin

import (
	"golang.org/x/sys/unix"
)

const wasmPage = 64 << 10

// linearMemory is a guest's memory. It is mapped at its limit, outside the Go
// heap: it never moves, costs only what is touched, and is returned at once.
type linearMemory struct {
	mapped  []byte
	size    int
	refused bool     // the guest asked for more than the limit
	entries []uint64 // scratch for reading the page map
}

func mapAnonymous(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// unmap fails only for memory that is not mapped.
func unmap(mapped []byte) { _ = unix.Munmap(mapped) }

func (m *linearMemory) bytes() []byte { return m.mapped[:m.size:m.size] }

// Reallocate implements wazero's experimental.LinearMemory.
func (m *linearMemory) Reallocate(size uint64) []byte {
	if size > uint64(len(m.mapped)) {
		m.refused = true
		return nil
	}
	m.size = int(size)
	return m.bytes()
}

// Free implements wazero's experimental.LinearMemory. The instance unmaps the
// memory itself, since wazero does not always call this when instantiation fails.
func (m *linearMemory) Free() {}

// memoryImage is a guest's memory as configure left it.
type memoryImage interface {
	// install gives a new instance's memory, already of the right size, the image's content.
	install(*linearMemory) error
	// restore undoes all writes since install.
	restore(*linearMemory)
	free()
}

// copiedImage is the portable memoryImage: it copies everything.
type copiedImage []byte

func (c copiedImage) install(m *linearMemory) error {
	c.restore(m)
	return nil
}

func (c copiedImage) restore(m *linearMemory) { copy(m.bytes(), c) }

func (c copiedImage) free() {}
