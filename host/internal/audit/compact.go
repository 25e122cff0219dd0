package audit

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"maps"
	"os"
	"path/filepath"
	"time"
)

func draftPath(dataDir string) string { return filepath.Join(logDir(dataDir), "draft") }

// draft is a compacted segment being written: a header that seals the rest, the
// lines that stay as they were, and a gap wherever the chain skips.
type draft struct {
	file   *os.File
	body   *bufio.Writer
	sum    hash.Hash
	header header
	id     id
	head   digest // where the lines that were written leave the chain
	extent extent
}

// compact rewrites the segments of a step as one, which takes the place of the
// last by a rename. From then on readers pass over the others.
func (p *pruner) compact(step []input) (extent, *sieve, error) {
	file, err := os.OpenFile(draftPath(p.log.dataDir), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return extent{}, nil, err
	}
	defer os.Remove(file.Name())
	d, sieve := newDraft(file, step), p.census.newSieve()
	if err := errors.Join(p.fill(d, step, sieve), file.Close()); err != nil {
		return extent{}, nil, err
	}
	return d.extent, sieve, os.Rename(file.Name(), segmentPath(p.log.dataDir, d.extent.number))
}

func newDraft(file *os.File, step []input) *draft {
	d := &draft{file: file, sum: sha256.New(), extent: step[0].extent}
	d.body = bufio.NewWriterSize(io.MultiWriter(file, d.sum), blockSize)
	d.extent.number, d.extent.last = step[len(step)-1].number, d.extent.started
	unknown := origin()
	d.header = header{Number: d.extent.number, First: d.extent.first, Prev: string(unknown[:]), Digest: string(unknown[:]), Chain: intact}
	d.id = (&idSource{}).next(time.UnixMilli(d.extent.stamp))
	return d
}

// fill checks the chain as it copies, since the new seal must not vouch for what
// was changed by hand. Such a change is sealed in, and pruning goes on.
func (p *pruner) fill(d *draft, step []input, sieve *sieve) error {
	links := chain{sealer: p.sealer}
	for i, in := range step {
		s, err := openSegment(p.log.dataDir, in.number)
		if err != nil {
			return err
		}
		if i == 0 {
			err = d.start(s.header, p.oldest, p.sealer)
			links.head = d.header.prev()
		}
		if !links.enter(s) {
			d.header.Chain = broken
		}
		sieve.quota = quota{maps.Clone(in.quota.owners), in.quota.anyone}
		err = cmp.Or(err, p.read(s, func(line []byte) error { return d.copy(line, &links, sieve) }), s.file.Close())
		if err != nil {
			return err
		}
		if !links.leave(s) || s.torn > 0 {
			d.header.Chain = broken
		}
	}
	return d.finish(links.head, p.sealer)
}

// start leaves room for the header, whose length is known by now.
func (d *draft) start(first *header, oldest int64, s *sealer) error {
	d.header.Oldest = oldest
	if first != nil {
		d.header.Prev, d.header.Settled = first.Prev, first.Settled
	}
	d.extent.size = int64(len(d.headerLine(s)))
	_, err := d.file.Seek(d.extent.size, io.SeekStart)
	return err
}

func (d *draft) headerLine(s *sealer) []byte {
	when := d.extent.started.AppendFormat(nil, timeLayout)
	line, _ := s.appendLine(nil, d.header.prev(), when, &entry{id: d.id, kind: typeSegment, fields: d.header.fields()})
	return line
}

func (d *draft) copy(line []byte, links *chain, sieve *sieve) error {
	prev := links.head
	if !links.add(line) {
		d.header.Chain = broken
	}
	if !sieve.keeps(line) {
		return nil
	}
	f, _ := parseFrame(line) // a damaged line never stays
	if at, err := f.time(); err == nil {
		d.extent.last = at
	}
	err := cmp.Or(d.skipTo(prev), d.write(line))
	d.head = links.head
	return err
}

func (d *draft) skipTo(head digest) error {
	if d.head == head {
		return nil
	}
	return d.write(gapLine(head))
}

func (d *draft) write(line []byte) error {
	d.extent.size += int64(len(line) + 1)
	_, err := d.body.Write(line)
	return cmp.Or(err, d.body.WriteByte('\n'))
}

func (d *draft) finish(head digest, s *sealer) error {
	if err := cmp.Or(d.skipTo(head), d.body.Flush()); err != nil {
		return err
	}
	d.header.Digest = hex.EncodeToString(d.sum.Sum(nil))
	if _, err := d.file.WriteAt(d.headerLine(s), 0); err != nil {
		return err
	}
	return d.file.Sync()
}
