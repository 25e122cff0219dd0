package limit

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"

	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

// The journal is a header, the records of a checkpoint, then a record for each
// reservation or refund since. Integers are big-endian.
//
//	header: magic, format u32, size of the checkpoint u64
//	record: CRC-32 of the rest u32, number of entries u32, time i64, entries
//	entry:  counter id [16], expiry i64, amount i64
const (
	journalMagic  = "toolgate counters\n"
	journalFormat = 1
	headerSize    = len(journalMagic) + 4 + 8
	recordSize    = 4 + 4 + 8
	entrySize     = 16 + 8 + 8

	// journalSlack is how far the journal may outgrow twice its checkpoint.
	journalSlack = 4 << 20
)

var errDamaged = errors.New("the file is damaged; restore it, or delete it to start every limit from zero")

type journal struct {
	path       string
	file       *os.File
	checkpoint int // bytes
	tail       int // bytes after the checkpoint
	unsynced   bool
	failed     error  // set while the file cannot be trusted to take more
	queued     []byte // records that are counted, and not yet written
}

func (j *journal) queue(at int64, entries []entry) { j.queued = appendRecord(j.queued, at, entries) }

// flush returns nil once all that was ever queued is in the file, as itself or
// as part of a checkpoint.
func (j *journal) flush() error {
	if j.failed == nil && len(j.queued) > 0 {
		_, j.failed = j.file.Write(j.queued)
		j.tail += len(j.queued)
		j.unsynced = true
	}
	j.queued = j.queued[:0]
	return j.failed
}

func (j *journal) overgrown() bool { return j.tail > j.checkpoint+journalSlack }

// replace swaps in a new file, so that a crash leaves the old one or the new.
func (j *journal) replace(checkpoint []byte) error {
	header := binary.BigEndian.AppendUint32([]byte(journalMagic), journalFormat)
	header = binary.BigEndian.AppendUint64(header, uint64(len(checkpoint)))
	if err := disk.Replace(j.path, append(header, checkpoint...), 0o600); err != nil {
		return err
	}
	file, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if j.file != nil {
		j.file.Close()
	}
	*j = journal{path: j.path, file: file, checkpoint: len(checkpoint)}
	return nil
}

func (j *journal) close() error {
	j.failed = os.ErrClosed
	return errors.Join(j.file.Sync(), j.file.Close())
}

func appendRecord(to []byte, at int64, entries []entry) []byte {
	start := len(to)
	to = append(to, 0, 0, 0, 0)
	to = binary.BigEndian.AppendUint32(to, uint32(len(entries)))
	to = binary.BigEndian.AppendUint64(to, uint64(at))
	for _, e := range entries {
		to = append(to, e.id[:]...)
		to = binary.BigEndian.AppendUint64(to, uint64(e.expires))
		to = binary.BigEndian.AppendUint64(to, uint64(e.amount))
	}
	binary.BigEndian.PutUint32(to[start:], crc32.ChecksumIEEE(to[start+4:]))
	return to
}

// replay passes on each record. After the checkpoint, the first bad record is
// where a crash ended the file; the checkpoint was synced, and must be whole.
func replay(data []byte, apply func(at int64, entries []entry)) error {
	if len(data) < headerSize || !bytes.HasPrefix(data, []byte(journalMagic)) {
		return errDamaged
	}
	header, records := data[len(journalMagic):headerSize], data[headerSize:]
	if format := binary.BigEndian.Uint32(header); format != journalFormat {
		return store.NewerFormat(int(format), journalFormat)
	}
	read := 0
	for {
		at, entries, size := readRecord(records[read:])
		if size == 0 {
			break
		}
		apply(at, entries)
		read += size
	}
	if uint64(read) < binary.BigEndian.Uint64(header[4:]) {
		return errDamaged
	}
	return nil
}

// readRecord has size 0 unless data starts with a whole record.
func readRecord(data []byte) (at int64, entries []entry, size int) {
	if len(data) < recordSize {
		return 0, nil, 0
	}
	end := recordSize + entrySize*int64(binary.BigEndian.Uint32(data[4:]))
	if end > int64(len(data)) || crc32.ChecksumIEEE(data[4:end]) != binary.BigEndian.Uint32(data) {
		return 0, nil, 0
	}
	for rest := data[recordSize:end]; len(rest) > 0; rest = rest[entrySize:] {
		entries = append(entries, entry{counterID(rest), bucket{int64At(rest, 16), int64At(rest, 24)}})
	}
	return int64At(data, 8), entries, int(end)
}

func int64At(data []byte, offset int) int64 { return int64(binary.BigEndian.Uint64(data[offset:])) }
