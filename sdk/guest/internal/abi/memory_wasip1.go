package abi

import "unsafe"

// A usual input lands in room, which spares the allocator and the pages that it would dirty.
var (
	room   [16 << 10]byte
	input  []byte
	output string // keeps the answer alive while the host reads it
)

//go:wasmexport toolgate_v1_alloc
func alloc(size uint32) unsafe.Pointer {
	input = room[:]
	if int(size) > len(room) {
		input = make([]byte, size)
	}
	return unsafe.Pointer(unsafe.SliceData(input))
}

// Input returns what the host wrote, without a copy: the next input overwrites it.
func Input(ptr unsafe.Pointer, size uint32) string { return unsafe.String((*byte)(ptr), size) }

// Output returns the place of s in memory, as pointer << 32 | length.
func Output(s string) uint64 {
	output = s
	return uint64(uintptr(unsafe.Pointer(unsafe.StringData(output))))<<32 | uint64(len(output))
}
