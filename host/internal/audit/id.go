package audit

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"strconv"
	"time"
)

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
