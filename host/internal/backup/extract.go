package backup

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

const maxManifestSize = 64 << 10

var errForeign = errors.New("it is damaged, or is not a toolgate backup")

// extract writes only regular files, so no path can lead through a link.
func extract(ctx context.Context, in io.Reader, folder string) (*Summary, error) {
	zipped, err := gzip.NewReader(in)
	if err != nil {
		return nil, errForeign
	}
	archive := tar.NewReader(zipped)
	summary, err := readManifest(archive)
	for err == nil {
		if err = context.Cause(ctx); err == nil {
			err = extractNext(archive, folder, summary)
		}
	}
	if errors.Is(err, errEnd) {
		_, err = io.Copy(io.Discard, zipped) // the checksum is at the very end
		return summary, damaged(err)
	}
	return nil, err
}

var errEnd = errors.New("the archive has no more files")

// damaged blames the archive, unless the error is a file system's.
func damaged(err error) error {
	if err == nil || errors.As(err, new(*fs.PathError)) {
		return err
	}
	return fmt.Errorf("it is damaged: %w", err)
}

func readManifest(archive *tar.Reader) (*Summary, error) {
	var m manifest
	header, err := archive.Next()
	if err != nil || header.Name != manifestName {
		return nil, errForeign
	}
	err = json.UnmarshalRead(io.LimitReader(archive, maxManifestSize), &m)
	switch {
	case m.Format > format:
		return nil, fmt.Errorf("it has format %d, and this toolgate reads up to %d; use a newer toolgate", m.Format, format)
	case err != nil || m.Format < 1:
		return nil, errForeign
	}
	return &Summary{Created: m.Created}, nil
}

func extractNext(archive *tar.Reader, folder string, summary *Summary) error {
	header, err := archive.Next()
	if errors.Is(err, io.EOF) {
		return errEnd
	}
	if err != nil {
		return damaged(err)
	}
	name, inData := strings.CutPrefix(header.Name, dataPrefix)
	if !inData || !fs.ValidPath(name) || header.Typeflag != tar.TypeReg || isTransient(name) {
		return fmt.Errorf("its entry %q is not a plain file of a data folder", diag.Clip(header.Name, 200))
	}
	summary.count(name, header.Size)
	return writeNew(filepath.Join(folder, name), archive)
}

func writeNew(path string, content io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return damaged(disk.Create(path, content, 0o600))
}
