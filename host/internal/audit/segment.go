package audit

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	// Only a compacted segment is of version 2, so older readers go on until there is one.
	plainVersion  = 1
	formatVersion = 2
	blockSize     = 64 << 10
)

func logDir(dataDir string) string { return filepath.Join(dataDir, Folder) }

func segmentName(number int64) string { return fmt.Sprintf("%010d.jsonl", number) }

func segmentPath(dataDir string, number int64) string {
	return filepath.Join(logDir(dataDir), segmentName(number))
}

// segmentNumbers lists the segments on disk, oldest first.
func segmentNumbers(dataDir string) ([]int64, error) {
	entries, err := os.ReadDir(logDir(dataDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var numbers []int64
	for _, entry := range entries {
		number, err := strconv.ParseInt(strings.TrimSuffix(entry.Name(), ".jsonl"), 10, 64)
		if err == nil && entry.Name() == segmentName(number) {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}

// header is the first record of a segment.
type header struct {
	Version int    `json:"version"`
	Number  int64  `json:"number"`
	Oldest  int64  `json:"oldest"`  // the anchor: segments before this one were pruned
	Prev    string `json:"prev"`    // the last hash of the segment before
	Settled int64  `json:"settled"` // decisions with an earlier stamp have no outcome from here on

	// Only in a compacted segment.
	First  int64  `json:"first"`  // it stands for the segments from this one to Number
	Digest string `json:"digest"` // SHA-256 of the lines after this one
	Chain  string `json:"chain"`  // how pruning found those segments

	frame frame
}

// The values of header.Chain. They are of one length, since the header is written last.
const (
	intact = "intact"
	broken = "broken"
)

func (h header) fields() []byte {
	f, version := fields{}, int64(plainVersion)
	if h.First > 0 {
		version = formatVersion
	}
	f.number("version", version)
	f.number("number", h.Number)
	f.number("oldest", h.Oldest)
	f.text("prev", h.Prev, maxName)
	f.number("settled", h.Settled)
	if h.First > 0 {
		f.number("first", h.First)
		f.text("digest", h.Digest, maxName)
		f.text("chain", h.Chain, maxWord)
	}
	return f.done()
}

func (h header) prev() digest { return digest([]byte(h.Prev)) }

// segment is one file of the log, as it was when it was opened for reading.
type segment struct {
	file   *os.File
	number int64
	size   int64   // of its complete lines
	torn   int64   // the bytes after those
	header *header // nil if it is missing or damaged
}

func (s *segment) isCompacted() bool { return s.header != nil && s.header.First > 0 }

// first is the number of the first segment that this one stands for.
func (s *segment) first() int64 {
	if s.isCompacted() {
		return s.header.First
	}
	return s.number
}

// isSealed reports whether the header was written with the key, and for this segment.
func (s *segment) isSealed(key *sealer) bool {
	return s.header != nil && s.header.Number == s.number && key.follows(s.header.prev(), s.header.frame)
}

func openSegment(dataDir string, number int64) (*segment, error) {
	file, err := os.Open(segmentPath(dataDir, number))
	if err != nil {
		return nil, err
	}
	s := &segment{file: file, number: number}
	total, err := file.Seek(0, io.SeekEnd)
	if err == nil {
		s.size, err = WholeLines(file, total)
	}
	if s.torn = total - s.size; err == nil {
		err = s.readHeader()
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return s, nil
}

// WholeLines is the size of a segment's file up to its last line end.
func WholeLines(file io.ReaderAt, size int64) (int64, error) {
	block := make([]byte, 4096)
	for end := size; end > 0; end -= int64(len(block)) {
		start := max(0, end-int64(len(block)))
		// The file ends early if the writer has just taken back a failed write.
		n, err := file.ReadAt(block[:end-start], start)
		if err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
		if i := bytes.LastIndexByte(block[:n], '\n'); i >= 0 {
			return start + int64(i) + 1, nil
		}
	}
	return 0, nil
}

func (s *segment) readHeader() error {
	var h header
	err := s.forward(0, func(line []byte, _ int64) bool {
		var framed bool
		h.frame, framed = parseFrame(bytes.Clone(line))
		if json.Unmarshal(line, &h) == nil && framed && h.frame.is(typeSegment) && len(h.Prev) == hashLength {
			s.header = &h
		}
		return false
	})
	if h.Version > formatVersion {
		return fmt.Errorf("%s has format version %d, and this toolgate reads up to %d: upgrade toolgate",
			s.file.Name(), h.Version, formatVersion)
	}
	return err
}

// forward visits lines from an offset on, until visit returns false. A line is
// valid only during its visit. One that is longer than any record comes in pieces.
func (s *segment) forward(offset int64, visit func(line []byte, offset int64) bool) error {
	lines := bufio.NewScanner(io.NewSectionReader(s.file, offset, s.size-offset))
	lines.Buffer(make([]byte, blockSize), 2*maxLine)
	lines.Split(splitLines)
	for lines.Scan() && visit(bytes.TrimSuffix(lines.Bytes(), []byte("\n")), offset) {
		offset += int64(len(lines.Bytes()))
	}
	return lines.Err()
}

// splitLines differs from bufio.ScanLines in keeping every byte.
func splitLines(data []byte, _ bool) (int, []byte, error) {
	if i := bytes.IndexByte(data, '\n'); i >= 0 {
		return i + 1, data[:i+1], nil
	}
	if len(data) > maxLine {
		return len(data), data, nil
	}
	return 0, nil, nil
}

// backward is forward from the last line to the first.
func (s *segment) backward(visit func(line []byte) bool) error {
	var block, rest []byte // rest is the end of a line that starts in an earlier block
	for end := s.size - 1; end > 0; end -= blockSize {
		start := max(0, end-blockSize)
		block = append(append(block[:0], make([]byte, end-start)...), rest...)
		if _, err := s.file.ReadAt(block[:end-start], start); err != nil {
			return err
		}
		unread := block
		for i := bytes.LastIndexByte(unread, '\n'); i >= 0; i = bytes.LastIndexByte(unread, '\n') {
			if !visit(unread[i+1:]) {
				return nil
			}
			unread = unread[:i]
		}
		rest = append(rest[:0], unread[:min(len(unread), maxLine)]...)
	}
	if s.size > 0 {
		visit(rest)
	}
	return nil
}

// seek is the offset of a line that comes before, and near, every record with the stamp.
func (s *segment) seek(stamp int64) (int64, error) {
	offset, _, err := s.bisect(func(f frame) bool { return f.stamp < stamp })
	return offset, err
}

// until is the segment without an end in which no record is earlier than limit.
func (s *segment) until(limit time.Time) (*segment, error) {
	if limit.IsZero() {
		return s, nil
	}
	limit = limit.Add(2 * clockSlack) // a compacted segment joins several
	_, end, err := s.bisect(func(f frame) bool {
		at, err := f.time()
		return err != nil || at.Before(limit)
	})
	part := *s
	part.size = end
	return &part, err
}

// bisect finds the offsets of two lines that are near each other: one that is
// early, or else the start, and one that is not, or else the end.
func (s *segment) bisect(isEarly func(frame) bool) (low, late int64, err error) {
	late = s.size
	for high := s.size; high-low > blockSize && err == nil; {
		middle, early := low+(high-low)/2, false
		err = s.forward(middle, func(line []byte, offset int64) bool {
			// The first line is a part of one, and its arguments could imitate a frame.
			f, ok := parseFrame(line)
			if !ok || offset == middle {
				return true
			}
			if early = isEarly(f); early {
				low = offset
			} else {
				late = offset
			}
			return false
		})
		if !early {
			high = middle
		}
	}
	return low, late, err
}

// What the log keeps in the data folder, and a backup treats apart.
const (
	Folder   = "audit"
	TurnFile = "audit.turn"
)
