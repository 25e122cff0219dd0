package server

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/disk"
	"github.com/toolgate-mcp/toolgate/host/internal/upstream"
	"github.com/toolgate-mcp/toolgate/host/internal/wire"
)

// Status is how a gateway is doing.
type Status struct {
	Running            bool                       `json:"running"`
	Unready            string                     `json:"unready,omitzero"` // why it refuses calls, if it does
	Version            string                     `json:"version,omitzero"`
	PID                int                        `json:"pid,omitzero"`
	URL                string                     `json:"url,omitzero"`
	Address            string                     `json:"address,omitzero"`
	Started            time.Time                  `json:"started,omitzero"`
	CertificateExpires time.Time                  `json:"certificate_expires,omitzero"`
	Upstreams          map[string]upstream.Health `json:"upstreams"`
	ReportMode         []string                   `json:"report_mode,omitzero"` // the policies that only report
	Reload             *Reloaded                  `json:"reload,omitzero"`      // the last one
}

// statusFile lets the status command work without a credential or a listener.
type statusFile struct {
	Format int `json:"format"`
	Status
}

const statusFormat = 1

func statusPath(cfg *config.Config) string { return filepath.Join(cfg.DataDir, "status.json") }

// Status describes the running gateway.
func (s *Server) Status() Status {
	return Status{
		Running: true, Unready: s.unready(), Version: s.version, PID: os.Getpid(), URL: s.URL + "/mcp", Address: s.address,
		Started: s.started, CertificateExpires: s.certs.Expires(), Upstreams: s.pool.Health(), Reload: s.reloaded.Load(),
		ReportMode: s.set.Load().Reporting(),
	}
}

// publishStatus writes only what has changed, to spare an appliance's flash.
func (s *Server) publishStatus() error {
	text := wire.Encode(statusFile{statusFormat, s.Status()})
	if bytes.Equal(text, s.published) {
		return nil
	}
	err := disk.Replace(statusPath(s.Config()), text, 0o600)
	if err == nil {
		s.published = text
	}
	return err
}

// ReadStatus is the status of the gateway that serves cfg, from another process.
func ReadStatus(cfg *config.Config) (Status, error) {
	text, err := os.ReadFile(statusPath(cfg))
	if errors.Is(err, fs.ErrNotExist) {
		return Status{}, nil
	} else if err != nil {
		return Status{}, err
	}
	var file statusFile
	if err := json.Unmarshal(text, &file); err != nil || file.Format != statusFormat {
		return Status{}, fmt.Errorf("%s was not written by this version of toolgate; restart the gateway", statusPath(cfg))
	}
	if !file.alive() {
		return Status{}, nil // the file outlived a gateway that was killed
	}
	return file.Status, nil
}

func (s Status) alive() bool {
	if errors.Is(syscall.Kill(s.PID, 0), syscall.ESRCH) {
		return false
	}
	conn, err := net.DialTimeout("tcp", s.Address, 2*time.Second)
	return err == nil && conn.Close() == nil
}
