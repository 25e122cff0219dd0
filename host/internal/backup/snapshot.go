package backup

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	_ "modernc.org/sqlite" // the database/sql driver
)

const (
	databaseFile = "store.db"
	auditFolder  = "audit"
	maxAttempts  = 100
)

// addDatabase copies one transaction's view, without holding up writers.
func (w *writer) addDatabase(ctx context.Context) error {
	source := filepath.Join(w.dataDir, databaseFile)
	// SQLite opens it by name, and closing a descriptor of ours would drop its locks.
	if err := checkRegular(w.root, databaseFile); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	private, err := os.MkdirTemp(w.scratch, ".toolgate-backup-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(private)
	address := url.URL{Scheme: "file", Path: source, RawQuery: "mode=rw&_pragma=busy_timeout(5000)"}
	db, err := sql.Open("sqlite", address.String())
	if err != nil {
		return err
	}
	defer db.Close()
	snapshot := filepath.Join(private, databaseFile)
	if _, err := db.ExecContext(ctx, "VACUUM INTO ?", snapshot); err != nil {
		return fmt.Errorf("cannot copy %s: %w", source, err)
	}
	file, err := os.Open(snapshot)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.addWhole(ctx, databaseFile, file)
}

func (w *writer) addAudit(ctx context.Context) error {
	segments, err := holdSegments(w.root)
	if err != nil {
		return err
	}
	defer closeAll(segments)
	for i, segment := range segments {
		size, err := segment.Seek(0, io.SeekEnd)
		if err == nil && i == len(segments)-1 {
			if size, err = wholeLines(segment, size); err == nil && size == 0 {
				break // its header is being written
			}
		}
		if err == nil {
			err = w.add(ctx, auditFolder+"/"+filepath.Base(segment.Name()), io.NewSectionReader(segment, 0, size), size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// holdSegments opens the segments of one moment. Pruning cannot take an open file away.
func holdSegments(root *os.Root) ([]*os.File, error) {
	folder := filepath.Join(root.Name(), auditFolder)
	for range maxAttempts {
		names, err := segmentNames(folder)
		if err != nil {
			return nil, err
		}
		files, err := openAll(root, names)
		if after, _ := segmentNames(folder); slices.Equal(names, after) {
			return files, err
		}
		closeAll(files)
	}
	return nil, errors.New("the audit log rotates too fast to be copied; raise bounds.audit_size")
}

func segmentNames(folder string) (names []string, err error) {
	entries, err := os.ReadDir(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".jsonl" {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func openAll(root *os.Root, names []string) (files []*os.File, err error) {
	for _, name := range names {
		file, err := openRegular(root, filepath.Join(auditFolder, name))
		if err != nil {
			closeAll(files)
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

// wholeLines is the size of a file up to its last line end.
func wholeLines(file *os.File, size int64) (int64, error) {
	block := make([]byte, 4096)
	for end := size; end > 0; end -= int64(len(block)) {
		start := max(0, end-int64(len(block)))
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
