package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"hash"
)

// A gap stands where records were pruned, and holds the hash of the last of them.
// There may be one for each record that stays, so it has no frame or seal of its own.
const gapOpen = `{"type":"gap"` + hashOpen

func gapLine(head digest) []byte { return append(append([]byte(gapOpen), head[:]...), lineEnd...) }

func isGap(line []byte) bool {
	return len(line) == len(gapOpen)+hashLength+len(lineEnd) && bytes.HasPrefix(line, []byte(gapOpen))
}

// chain checks lines in order. After a break it goes on from the line that broke it.
type chain struct {
	sealer *sealer
	head   digest
	lines  int64     // of the segment so far
	sum    hash.Hash // of a compacted segment's lines after the first; nil in others
}

// enter reports whether a segment starts as one should at this point.
func (c *chain) enter(s *segment) bool {
	c.lines, c.sum = 0, nil
	if s.isCompacted() {
		c.sum = sha256.New()
	}
	return s.header != nil && s.header.Number == s.number && s.header.prev() == c.head
}

// add reports whether a line is unchanged and in its place.
func (c *chain) add(line []byte) bool {
	if c.lines++; c.sum != nil && c.lines > 1 {
		c.sum.Write(line)
		c.sum.Write([]byte{'\n'})
		if isGap(line) {
			c.head = digest(line[len(gapOpen):])
			return true
		}
	}
	f, ok := parseFrame(line)
	if !ok {
		return false
	}
	ok = c.sealer.follows(c.head, f)
	c.head = f.hash()
	return ok
}

// leave reports whether a compacted segment is as pruning left it, and was whole before.
func (c *chain) leave(s *segment) bool {
	return c.sum == nil || s.header.Chain == intact && s.header.Digest == hex.EncodeToString(c.sum.Sum(nil))
}
