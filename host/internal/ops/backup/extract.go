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
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
)

const maxManifestSize = 64 << 10

var errForeign = errors.New("it is damaged, or is not a toolgate backup")

// extract makes links last, so no path can lead through one.
func extract(ctx context.Context, in io.Reader, folder string) (*Summary, error) {
	zipped, err := gzip.NewReader(in)
	if err != nil {
		return nil, errForeign
	}
	archive := tar.NewReader(zipped)
	summary, err := readManifest(archive)
	links := map[string]string{} // targets by path
	for err == nil {
		if err = context.Cause(ctx); err == nil {
			err = extractNext(archive, folder, summary, links)
		}
	}
	if errors.Is(err, errEnd) {
		_, err = io.Copy(io.Discard, zipped) // the checksum is at the very end
		for path, target := range links {
			if err == nil {
				err = os.Symlink(target, path)
			}
		}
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

func extractNext(archive *tar.Reader, folder string, summary *Summary, links map[string]string) error {
	header, err := archive.Next()
	if errors.Is(err, io.EOF) {
		return errEnd
	}
	if err != nil {
		return damaged(err)
	}
	name, inData := strings.CutPrefix(header.Name, dataPrefix)
	kinds := []byte{tar.TypeReg}
	if folderDepth(name) > 2 {
		kinds = append(kinds, tar.TypeDir, tar.TypeSymlink)
	}
	if !inData || !filepath.IsLocal(name) || filepath.Clean(name) != name || !slices.Contains(kinds, header.Typeflag) || isTransient(name) {
		return fmt.Errorf("its entry %q is not a plain file of a data folder", diag.Clip(header.Name, 200))
	}
	path := filepath.Join(folder, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	mode := fs.FileMode(header.Mode).Perm()
	switch header.Typeflag {
	case tar.TypeSymlink:
		links[path] = header.Linkname
		return nil
	case tar.TypeDir:
		return os.Mkdir(path, mode|0o700) // or it could not be filled
	}
	summary.count(name, header.Size)
	if err := damaged(disk.Create(path, archive, 0o600)); err != nil || folderDepth(name) <= 2 {
		return err
	}
	return errors.Join(os.Chmod(path, mode), os.Chtimes(path, header.ModTime, header.ModTime))
}
