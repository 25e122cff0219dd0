package backup

import (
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

	"github.com/toolgate-mcp/toolgate/host/internal/audit"
	"github.com/toolgate-mcp/toolgate/host/internal/store"
)

const maxAttempts = 100

// addDatabase copies one transaction's view, without holding up writers.
func (w *writer) addDatabase(ctx context.Context) error {
	source := filepath.Join(w.dataDir, store.DatabaseFile)
	// SQLite opens it by name, and closing a descriptor of ours would drop its locks.
	if err := checkRegular(w.root, store.DatabaseFile); errors.Is(err, fs.ErrNotExist) {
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
	snapshot := filepath.Join(private, store.DatabaseFile)
	if _, err := db.ExecContext(ctx, "VACUUM INTO ?", snapshot); err != nil {
		return fmt.Errorf("cannot copy %s: %w", source, err)
	}
	file, err := os.Open(snapshot)
	if err != nil {
		return err
	}
	defer file.Close()
	return w.addWhole(ctx, store.DatabaseFile, file)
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
			if size, err = audit.WholeLines(segment, size); err == nil && size == 0 {
				break // its header is being written
			}
		}
		if err == nil {
			err = w.add(ctx, audit.Folder+"/"+filepath.Base(segment.Name()), io.NewSectionReader(segment, 0, size), size)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// holdSegments opens the segments of one moment. Pruning cannot take an open file away.
func holdSegments(root *os.Root) ([]*os.File, error) {
	folder := filepath.Join(root.Name(), audit.Folder)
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
		file, err := openRegular(root, filepath.Join(audit.Folder, name))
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
