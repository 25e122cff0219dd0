package server

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

const (
	watchEvery = 200 * time.Millisecond
	// settleFor lets a save finish: half a gateway.toml can be a valid one with fewer grants.
	settleFor = 400 * time.Millisecond
)

// stamps is what stat says of each file; nil for one that is missing. Asking by
// path sees a write, a rename and a swapped symlink alike, on any file system.
type stamps map[string]fs.FileInfo

func stamp(paths []string) stamps {
	taken := stamps{}
	for _, path := range paths {
		taken[path], _ = os.Stat(path)
	}
	return taken
}

func sameStamp(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime()) && a.Mode() == b.Mode()
}

// filesOf is what a configuration has the gateway read, besides tokens.
func filesOf(cfg *config.Config) []string {
	return config.OnlyFiles(append(cfg.PublicFiles(), cfg.TLS.KeyFile))
}

// watched includes the files of the last load even if it failed, since mending
// any of them may be what it needs.
func (s *Server) watched() []string {
	set := s.gateway.Current()
	defer set.Release()
	inForce := set.Config.TLS // until a restart, whatever the file names now
	files := slices.Concat([]string{s.loader.Path, inForce.CertFile, inForce.KeyFile}, s.loader.named, set.Sources())
	return config.OnlyFiles(files)
}

// watch reloads once the files have changed and then stayed the same for a moment.
func (s *Server) watch(ctx context.Context) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	var last stamps
	var since time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now, changed := s.look()
		if !maps.EqualFunc(now, last, sameStamp) {
			last, since = now, time.Now()
		}
		if changed && time.Since(since) >= settleFor {
			s.Reload(ctx)
		}
	}
}

// look compares the files with how they were before they were last read. One that
// a load has only just named was not stamped then, so its time must tell.
func (s *Server) look() (now stamps, changed bool) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	now, changed = stamp(s.watched()), !s.retryAt.IsZero() && time.Now().After(s.retryAt)
	for path, info := range now {
		before, known := s.read[path]
		if !known && (info == nil || info.ModTime().Before(s.readAt)) {
			s.read[path], before, known = info, info, true
		}
		changed = changed || !known || !sameStamp(before, info)
	}
	return now, changed
}
