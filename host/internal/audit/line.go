package audit

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"strconv"
	"time"
)

// Every line has the same frame, so that readers can place and check a record
// without decoding it:
//
//	{"id":"…","time":"…","type":"…",…,"hash":"…"}
const (
	idOpen   = `{"id":"`
	timeOpen = `","time":"`
	typeOpen = `","type":"`
	hashOpen = `,"hash":"`
	lineEnd  = `"}`

	timeLayout = "2006-01-02T15:04:05.000000Z"
	hashLength = 2 * sha256.Size

	timeStart  = len(idOpen) + idLength + len(timeOpen)
	typeStart  = timeStart + len(timeLayout) + len(typeOpen)
	sealLength = len(hashOpen) + hashLength + len(lineEnd)
)

// digest is a record's hash, in hex.
type digest [hashLength]byte

// origin is what the first record of a log is chained to.
func origin() digest { return digest(bytes.Repeat([]byte("0"), hashLength)) }

// frame is a line taken apart. Its slices point into the line.
type frame struct {
	line  []byte
	id    []byte
	kind  []byte
	stamp int64
}

func parseFrame(line []byte) (f frame, ok bool) {
	seal := len(line) - sealLength
	if seal < typeStart || !bytes.HasPrefix(line, []byte(idOpen)) ||
		!bytes.HasPrefix(line[typeStart-len(typeOpen):], []byte(typeOpen)) ||
		!bytes.HasPrefix(line[seal:], []byte(hashOpen)) || !bytes.HasSuffix(line, []byte(lineEnd)) {
		return f, false
	}
	f.line, f.id = line, line[len(idOpen):][:idLength]
	f.kind, _, _ = bytes.Cut(line[typeStart:], []byte(`"`))
	f.stamp, ok = stampOf(f.id)
	return f, ok
}

func (f frame) is(kind string) bool { return string(f.kind) == kind }

func (f frame) time() (time.Time, error) {
	return time.Parse(time.RFC3339, string(f.line[timeStart:][:len(timeLayout)]))
}

func (f frame) hash() digest { return digest(f.line[len(f.line)-len(lineEnd)-hashLength:]) }

// sealer hashes records. It reuses its state, so it serves one goroutine at a time.
type sealer struct {
	mac  hash.Hash
	prev digest
	sum  [sha256.Size]byte
}

func newSealer(key []byte) *sealer { return &sealer{mac: hmac.New(sha256.New, key)} }

func (s *sealer) hash(prev digest, content []byte) (next digest) {
	s.prev = prev // a field, so that it is not allocated anew for each record
	s.mac.Reset()
	s.mac.Write(s.prev[:])
	s.mac.Write(content)
	hex.Encode(next[:], s.mac.Sum(s.sum[:0]))
	return next
}

// follows reports whether f is unchanged and was written right after prev.
func (s *sealer) follows(prev digest, f frame) bool {
	return s.hash(prev, f.line[:len(f.line)-sealLength]) == f.hash()
}

// appendLine appends the line that follows prev, with its newline.
func (s *sealer) appendLine(dst []byte, prev digest, when []byte, e *entry) ([]byte, digest) {
	start := len(dst)
	dst = append(append(dst, idOpen...), e.id[:]...)
	dst = append(append(dst, timeOpen...), when...)
	dst = append(append(append(dst, typeOpen...), e.kind...), '"')
	dst = append(dst, e.fields...)
	next := s.hash(prev, dst[start:])
	dst = append(append(dst, hashOpen...), next[:]...)
	return append(dst, lineEnd+"\n"...), next
}

// An id is a stamp in milliseconds and a random part, in hex. Stamps never
// decrease, which lets readers bisect. A counter would do that too, but would
// tell an agent how many calls the others make.
const (
	stampLength = 12
	idLength    = stampLength + 16
)

type id [idLength]byte

// idSource makes ids whose stamps are never behind the clock.
type idSource struct {
	stamp int64 // of the last id, in microseconds
	clock int64 // what the clock read then
}

// next goes on at half speed after the clock has jumped back: stamps stay
// distinct enough to bisect, and the clock catches up with them.
func (s *idSource) next(now time.Time) (next id) {
	clock := now.UnixMicro()
	s.stamp = max(clock, s.stamp+max(0, clock-s.clock)/2)
	s.clock = clock
	var raw [16]byte
	binary.BigEndian.PutUint64(raw[:], uint64(s.stamp/1000))
	rand.Read(raw[8:])
	hex.Encode(next[:], raw[len(raw)-idLength/2:])
	return next
}

// stampOf is the stamp of an id in milliseconds, if it is an id.
func stampOf(id []byte) (int64, bool) {
	if len(id) != idLength {
		return 0, false
	}
	stamp, err := strconv.ParseUint(string(id[:stampLength]), 16, 63)
	return int64(stamp), err == nil
}
