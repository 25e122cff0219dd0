package plugin

import (
	"bytes"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Bits of an entry in /proc/self/pagemap.
const (
	pagePresent = 1 << 63
	pageSwapped = 1 << 62
	pageOfFile  = 1 << 61
)

// pageMap tells which pages of a private file mapping have been written: the
// kernel has replaced those with anonymous copies.
type pageMap struct{ fd int }

// openPageMap returns nil unless the page map is seen to work. Some sandboxed
// kernels lack it, or answer with zeros.
func openPageMap() *pageMap {
	fd, err := unix.Open("/proc/self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	p := &pageMap{fd}
	if !p.works() {
		_ = p.close()
		return nil
	}
	return p
}

func (p *pageMap) works() bool {
	mapped, err := mapAnonymous(wasmPage)
	if err != nil {
		return false
	}
	defer unmap(mapped)
	image, err := p.mapImage(mapped)
	if err != nil {
		return false
	}
	defer image.free()
	m := &linearMemory{mapped: mapped, size: wasmPage}
	if image.install(m) != nil {
		return false
	}
	mapped[0] = 1
	image.restore(m)
	return mapped[0] == 0
}

func (p *pageMap) close() error {
	if p == nil {
		return nil
	}
	return unix.Close(p.fd)
}

func (p *pageMap) capture(memory []byte) memoryImage {
	if p != nil {
		if image, err := p.mapImage(memory); err == nil {
			return image
		}
	}
	return copiedImage(bytes.Clone(memory))
}

// mappedImage is a memoryImage in a memory file. Instances share its pages
// until they write to them, and only those are copied back.
type mappedImage struct {
	pages   *pageMap
	file    *os.File
	content []byte
}

func (p *pageMap) mapImage(memory []byte) (*mappedImage, error) {
	fd, err := unix.MemfdCreate("toolgate-plugin", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	image := &mappedImage{pages: p, file: os.NewFile(uintptr(fd), "plugin image")}
	if err = writeSparse(image.file, memory); err == nil {
		image.content, err = unix.Mmap(fd, 0, len(memory), unix.PROT_READ, unix.MAP_SHARED)
	}
	if err != nil {
		image.file.Close()
		return nil, err
	}
	return image, nil
}

// writeSparse leaves holes for zeros, which most of a guest's memory is. The kernel maps no holes
// in beside a page that is read, so they also keep the page map quick to read.
func writeSparse(file *os.File, memory []byte) error {
	zeros := make([]byte, os.Getpagesize())
	for at := 0; at < len(memory); at += len(zeros) {
		if page := memory[at : at+len(zeros)]; !bytes.Equal(page, zeros) {
			if _, err := file.WriteAt(page, int64(at)); err != nil {
				return err
			}
		}
	}
	return file.Truncate(int64(len(memory)))
}

func (i *mappedImage) install(m *linearMemory) error {
	m.entries = make([]uint64, m.size/os.Getpagesize())
	_, err := unix.MmapPtr(int(i.file.Fd()), 0, unsafe.Pointer(&m.mapped[0]), uintptr(m.size),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_FIXED)
	return err
}

// restore reads the page tables after every call, and remembers nothing of them. A
// page that is still the file's, or is not mapped in, cannot differ from the image.
func (i *mappedImage) restore(m *linearMemory) {
	size := os.Getpagesize()
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&m.entries[0])), 8*len(m.entries))
	first := int64(uintptr(unsafe.Pointer(&m.mapped[0])) / uintptr(size))
	if n, err := unix.Pread(i.pages.fd, raw, 8*first); err != nil || n != len(raw) {
		copy(m.bytes(), i.content)
		return
	}
	for page, entry := range m.entries {
		if at := page * size; entry&(pagePresent|pageSwapped) != 0 && entry&pageOfFile == 0 {
			copy(m.mapped[at:at+size], i.content[at:])
		}
	}
}

func (i *mappedImage) free() {
	unmap(i.content)
	i.file.Close()
}
