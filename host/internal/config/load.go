package config

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
)

// NamePattern matches the name of an upstream, a grant, a plugin or a label.
const NamePattern = `[A-Za-z0-9][A-Za-z0-9._-]{0,63}`

var (
	validName   = regexp.MustCompile("^" + NamePattern + "$")
	validSHA256 = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

// Load reads and checks a gateway.toml, and opens no other file. Its error is a
// diag.Problems. If the file is valid TOML, a Config comes back even beside an
// error, with defaults in place of bad values: good for finding further
// problems, never for serving.
func Load(path string) (*Config, error) {
	text, err := diag.ReadText(path)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return Parse(path, text)
}

// Parse is Load for text that stands, or would stand, at path.
func Parse(path string, text []byte) (*Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, unreadable(path, err)
	}
	source, values, err := parse(path, text)
	if err != nil {
		return nil, err
	}
	c := &Config{Path: path, Dir: dir, source: source}
	r := &report{config: c}
	if len(values) == 0 {
		r.problems.Add(diag.Position{File: path}, "the file has no keys; declare at least an [upstreams.NAME] table")
	}
	(&table{report: r, values: values}).read(c.read)
	slices.SortStableFunc(r.problems[:min(len(r.problems), maxProblems)], func(a, b diag.Problem) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	return c, r.problems.Err()
}

func unreadable(path string, err error) diag.Problems {
	var problems diag.Problems
	problems.Add(diag.Position{File: path}, "cannot read the configuration: %v; name it with -c FILE", diag.Cause(err))
	return problems
}

func (c *Config) read(t *table) {
	c.Listen = parsed(t, "listen", "127.0.0.1:8443", parseListen)
	if c.Names = list(t, "names", parseHost); len(c.Names) == 0 {
		c.Names = LoopbackNames()
	}
	c.Origins = list(t, "origins", parseOrigin)
	c.TrustedProxies = list(t, "trusted_proxies", parseProxy)
	c.DataDir = t.path("data_dir", filepath.Join(c.Dir, "data"))
	t.table("tls", c.readTLS)
	t.table("bounds", c.Bounds.read)
	t.table("approvals", c.Approvals.read)
	t.table("oauth", c.OAuth.read)
	t.table("audit", func(t *table) { c.AuditArguments = t.flag("arguments") })
	c.Upstreams = named(t, "upstreams", readUpstream)
	c.Grants = named(t, "grants", c.readGrant)
	c.Plugins = named(t, "plugins", readPlugin)
	c.readIdentity(t)
	c.orderGrants()
	c.checkTokenFiles(t.report)
	if _, present := get[map[string]any](t, "store", "a table, as in [store]"); present {
		t.table("store", c.readStore)
	}
	if _, present := get[map[string]any](t, "admin", "a table, as in [admin]"); present {
		t.table("admin", c.readAdmin)
	}
}

func (c *Config) readTLS(t *table) {
	mode := t.choice("mode", "", TLSLocal, TLSFiles, TLSACME, TLSOff)
	c.TLS = TLS{
		Mode:           cmp.Or(mode, TLSLocal),
		CertFile:       t.path("cert_file", ""),
		KeyFile:        t.path("key_file", ""),
		AllowPlaintext: t.flag("allow_plaintext"),
	}
	c.readACME(t, mode)
	if mode == "" && t.has("mode") {
		return
	}
	t.onlyWith(mode == TLSFiles, `mode = "files"`, "cert_file", "key_file")
	t.onlyWith(mode == TLSOff || !c.TLS.AllowPlaintext, `mode = "off"`, "allow_plaintext")
	for _, name := range []string{"cert_file", "key_file"} {
		if mode == TLSFiles && !t.has(name) {
			t.fail(name, `is missing; mode = "files" needs the path of a PEM file here`)
		}
	}
	if host, _, _ := net.SplitHostPort(c.Listen); mode == TLSOff && !c.TLS.AllowPlaintext && !IsLoopback(host) {
		t.fail("mode", `is "off" while %s reaches beyond loopback, so tokens would travel in the clear; listen on 127.0.0.1, or set allow_plaintext = true behind a proxy that ends TLS`, c.Listen)
	}
}

// The most that [bounds] can allow, for those who pass messages on and leave the bounds to the gateway.
const (
	MaxMessageSize = 1<<30 + 1<<20 // with room for an envelope
	MaxJSONDepth   = 10_000
)

func (b *Bounds) read(t *table) {
	*b = Bounds{
		RequestSize:       t.size("request_size", 8*mib, kib, gib),
		ResponseSize:      t.size("response_size", 64*mib, kib, gib),
		JSONDepth:         t.count("json_depth", 128, 4, MaxJSONDepth),
		RequestsPerSecond: t.count("requests_per_second", 500, 0, math.MaxInt32),
		InFlight:          t.count("in_flight", 256, 1, math.MaxInt32),
		Sessions:          t.count("sessions", 256, 1, math.MaxInt32),
		Processes:         t.count("processes", 64, 1, math.MaxInt32),
		Connections:       t.count("connections", 4096, 1, math.MaxInt32),
		PluginInstances:   t.count("plugin_instances", 8, 1, 1024),
		ReadTimeout:       t.duration("read_timeout", 30*time.Second),
		WriteTimeout:      t.duration("write_timeout", 30*time.Second),
		DrainTimeout:      t.duration("drain_timeout", 30*time.Second),
		AuditSize:         t.size("audit_size", gib, mib, gib<<20),
		AuditAge:          t.duration("audit_age", 90*day),
	}
	b.Buffered = t.size("buffered", b.DefaultBuffered(), mib, gib<<10)
}

// DefaultTokenFile is that of a declared grant which names none.
func (c *Config) DefaultTokenFile(grant string) string {
	return filepath.Join(c.DataDir, grant+".token")
}

func (c *Config) readGrant(t *table, name string) *Grant {
	g := &Grant{
		Name:      name,
		Upstream:  t.text("upstream", ""),
		TokenFile: t.path("token_file", c.DefaultTokenFile(name)),
		Policy:    readPolicy(t),
		Labels:    t.pairs("labels", checkLabel),
		Expires:   t.moment("expires"),
	}
	switch {
	case !t.has("upstream"):
		t.fail("upstream", "is missing; set it to the NAME of an [upstreams.NAME] table")
	case g.Upstream == "" || c.Upstreams[g.Upstream] != nil:
	case len(c.Upstreams) == 0:
		t.fail("upstream", "is %q, but no upstream is declared; add an [upstreams.NAME] table", diag.Clip(g.Upstream, 64))
	default:
		t.fail("upstream", "is %q, which is not declared; did you mean %q?",
			diag.Clip(g.Upstream, 64), diag.Nearest(g.Upstream, slices.Sorted(maps.Keys(c.Upstreams))))
	}
	return g
}

func checkLabel(name, _ string) error {
	if !validName.MatchString(name) {
		return errors.New("is not a usable label; use up to 64 letters, digits, '.', '_' and '-'")
	}
	return nil
}

func (c *Config) orderGrants() {
	seen := map[string]bool{}
	for _, key := range c.source.meta.Keys() {
		if len(key) >= 2 && key[0] == "grants" && c.Grants[key[1]] != nil && !seen[key[1]] {
			seen[key[1]] = true
			c.GrantOrder = append(c.GrantOrder, key[1])
		}
	}
}

// checkTokenFiles keeps two grants from being one identity. Case is folded
// because some file systems fold it.
func (c *Config) checkTokenFiles(r *report) {
	owners := map[string]string{}
	for _, name := range c.GrantOrder {
		file := strings.ToLower(c.Grants[name].TokenFile)
		if owner, taken := owners[file]; taken {
			r.add([]string{"grants", name, "token_file"}, "is also the token file of grant %q; give each grant its own", owner)
		}
		owners[file] = name
	}
}

func readPlugin(t *table, name string) *Plugin {
	return &Plugin{
		Name:    name,
		Wasm:    t.path("wasm", ""),
		SHA256:  parsed(t, "sha256", "", parseSHA256),
		Timeout: t.duration("timeout", 0),
		Memory:  t.size("memory", 0, 64*kib, gib),
	}
}

func parseSHA256(text string) (string, error) {
	if !validSHA256.MatchString(text) {
		return "", errors.New("is not a SHA-256 digest; give the 64 hex digits that sha256sum prints")
	}
	return strings.ToLower(text), nil
}

// DataDirIn is the data folder that a configuration names, and the configuration's error.
// A broken file is read line by line, so that commands still find the gateway that
// serves its last good version. The folder is empty if the file cannot be read.
func DataDirIn(path string) (string, error) {
	cfg, broken := Load(path)
	if cfg != nil {
		return cfg.DataDir, broken
	}
	text, err := diag.ReadText(path)
	if err != nil {
		return "", broken
	}
	setting := struct {
		DataDir string `toml:"data_dir"`
	}{"data"}
	for line := range strings.Lines(string(text)) {
		_, _ = toml.Decode(line, &setting) // most lines are of no interest, and one is broken
	}
	if !filepath.IsAbs(setting.DataDir) {
		setting.DataDir = filepath.Join(filepath.Dir(path), setting.DataDir)
	}
	return setting.DataDir, broken
}
