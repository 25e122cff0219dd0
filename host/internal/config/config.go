// Package config turns gateway.toml into checked values.
package config

import (
	"net/netip"
	"path/filepath"
	"time"
)

// Config is a checked gateway.toml with every default filled in and every path
// absolute. Each ${VAR} stands as written until Expand is called.
type Config struct {
	Path           string // as the user named it
	Dir            string
	Listen         string
	Names          []string // lower case; the loopback names are served whether listed or not
	Origins        []string // as browsers send them: scheme://host[:port]
	TrustedProxies []netip.Prefix
	DataDir        string
	TLS            TLS
	Admin          *Admin // nil without an [admin] table
	Store          *Store // nil for the embedded store
	Upstreams      map[string]*Upstream
	Grants         map[string]*Grant
	Identity       map[string]*Provider
	Plugins        map[string]*Plugin
	Approvals      Approvals
	OAuth          OAuth
	Bounds         Bounds

	AuditArguments bool // decisions record the values of arguments

	GrantOrder []string // the keys of Grants, in the file's order

	source *source // nil unless Load made this Config
}

// CAFile is the root certificate of the local CA.
func (c *Config) CAFile() string { return filepath.Join(c.DataDir, "ca.pem") }

// URLFile is where a running gateway writes its base URL.
func (c *Config) URLFile() string { return filepath.Join(c.DataDir, "url") }

// TLS says where the listener's certificate comes from.
type TLS struct {
	Mode           string // TLSLocal, TLSFiles, TLSACME or TLSOff
	CertFile       string
	KeyFile        string
	AllowPlaintext bool
	ACME           ACME
}

// The TLS modes.
const (
	TLSLocal = "local"
	TLSFiles = "files"
	TLSACME  = "acme"
	TLSOff   = "off"
)

// Grant is a grant declared in the file.
type Grant struct {
	Name      string
	Upstream  string
	TokenFile string
	Policy    string // empty for the upstream's
	Labels    map[string]string
	Expires   time.Time // zero for never
}

// Plugin is a Wasm rule of the operator's own.
type Plugin struct {
	Name    string
	Wasm    string        // empty in a table that only tunes a bundled plugin
	SHA256  string        // lower-case hex; empty if not pinned
	Timeout time.Duration // zero for the host's default
	Memory  int64         // bytes; zero for the host's default
}

// Bounds are the [bounds] keys. Sizes are in bytes.
type Bounds struct {
	RequestSize       int64
	ResponseSize      int64
	Buffered          int64 // of all requests and replies that are held at once
	JSONDepth         int
	RequestsPerSecond int
	InFlight          int
	Processes         int
	Sessions          int // per grant, kept in memory
	Connections       int
	PluginInstances   int
	ReadTimeout       time.Duration // for one request's headers and body
	WriteTimeout      time.Duration // for each write to a client
	DrainTimeout      time.Duration
	AuditSize         int64
	AuditAge          time.Duration
}
