//go:build !linux

package plugin

import "bytes"

// pageMap exists on Linux only. Elsewhere all memory is copied after each call.
type pageMap struct{}

func openPageMap() *pageMap { return nil }

func (*pageMap) close() error { return nil }

func (*pageMap) capture(memory []byte) memoryImage { return copiedImage(bytes.Clone(memory)) }
