package store

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// LockFile is held by the gateway that uses a data folder.
const LockFile = "gateway.lock"

// LockFolder holds the data folder against other gateways until Close.
func LockFolder(dataDir string) (io.Closer, error) {
	if err := makeDataDir(dataDir); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dataDir, LockFile))
	ctx, cancel := context.WithTimeout(context.Background(), 200*time.Millisecond) // InUse holds it for a moment
	defer cancel()
	held, err := lock.TryLockContext(ctx, 10*time.Millisecond)
	if err != nil && ctx.Err() == nil {
		return nil, fmt.Errorf("cannot lock the data folder: %w", err)
	}
	if !held {
		return nil, fmt.Errorf("another gateway is using the data folder %s; stop it, or give this one its own data_dir", dataDir)
	}
	return lock, nil
}

// InUse reports whether a gateway holds the data folder.
func InUse(dataDir string) bool {
	lock := flock.New(filepath.Join(dataDir, LockFile), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return err == nil && !free
}
