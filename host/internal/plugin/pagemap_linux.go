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
	// The first restore finds nothing written, so the second shows that a new fault is noticed.
	image.restore(m)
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
	return copyImage(memory)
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

// writeSparse leaves holes for zeros, which most of a guest's memory is.
func writeSparse(file *os.File, memory []byte) error {
	zeros := make([]byte, wasmPage)
	for at := 0; at < len(memory); at += wasmPage {
		if page := memory[at : at+wasmPage]; !bytes.Equal(page, zeros) {
			if _, err := file.WriteAt(page, int64(at)); err != nil {
				return err
			}
		}
	}
	return file.Truncate(int64(len(memory)))
}

func (i *mappedImage) install(m *linearMemory) error {
	m.written = writtenPages{entries: make([]uint64, m.size/os.Getpagesize())}
	_, err := unix.MmapPtr(int(i.file.Fd()), 0, unsafe.Pointer(&m.mapped[0]), uintptr(m.size),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_FIXED)
	return err
}

func (i *mappedImage) restore(m *linearMemory) {
	if !i.pages.update(m) {
		copy(m.bytes(), i.content)
		return
	}
	size := os.Getpagesize()
	for _, at := range m.written.offsets {
		copy(m.mapped[at:at+size], i.content[at:])
	}
}

// update brings m.written up to date, and reports whether it could. The first
// write to a page is always a fault, and counting faults is far cheaper than
// reading the map. So the list stands until the process has had another.
func (p *pageMap) update(m *linearMemory) bool {
	w, faults := &m.written, pageFaults()
	if faults != 0 && faults == w.faults {
		return true
	}
	size := os.Getpagesize()
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&w.entries[0])), 8*len(w.entries))
	first := int64(uintptr(unsafe.Pointer(&m.mapped[0])) / uintptr(size))
	if n, err := unix.Pread(p.fd, raw, 8*first); err != nil || n != len(raw) {
		w.faults = 0
		return false
	}
	w.offsets, w.faults = w.offsets[:0], faults
	for page, entry := range w.entries {
		if entry&(pagePresent|pageSwapped) != 0 && entry&pageOfFile == 0 {
			w.offsets = append(w.offsets, page*size)
		}
	}
	return true
}

// pageFaults counts those of all threads. It is 0 where the kernel does not say.
func pageFaults() int64 {
	var usage unix.Rusage
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) != nil {
		return 0
	}
	return int64(usage.Minflt) + int64(usage.Majflt) //nolint:unconvert // they are int32 on 32-bit machines
}

func (i *mappedImage) free() {
	unmap(i.content)
	i.file.Close()
}
