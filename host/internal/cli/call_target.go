package cli

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
	"github.com/toolgate-mcp/toolgate/host/internal/diag"
	"github.com/toolgate-mcp/toolgate/host/internal/grant"
)

// connectionFlags say which gateway a command is a client of, and as whom.
type connectionFlags struct{ url, caFile, tokenFile, grant string }

func (f *connectionFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.url, "url", "", "the gateway's `URL`, in place of the configuration's")
	f.registerFiles(cmd)
	cmd.Flags().StringVar(&f.grant, "grant", "", "use the token of the declared grant `NAME`")
	cmd.MarkFlagsMutuallyExclusive("token-file", "grant")
}

func (f *connectionFlags) registerFiles(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.caFile, "ca-file", "", "also trust the certificates in this PEM `FILE`")
	cmd.Flags().StringVar(&f.tokenFile, "token-file", "", "read the token from this `FILE`")
}

// gatewayTarget is what a client needs to reach a gateway.
type gatewayTarget struct {
	url         *url.URL // of the MCP endpoint
	address     string   // dialled in place of the URL's host, if set
	roots       *x509.CertPool
	token       string
	tokenSource string // for messages
}

// resolve reads the configuration unless --url makes it needless. So a declared
// token goes to another URL only when --grant asks for that.
func (f *connectionFlags) resolve(configPath string) (*gatewayTarget, error) {
	var cfg *config.Config
	var err error
	if f.url == "" || f.grant != "" {
		if cfg, err = config.Load(configPath); err != nil {
			return nil, err
		}
	}
	target := &gatewayTarget{}
	if f.url != "" {
		target.url, err = parseGatewayURL(f.url)
	} else {
		target.url, target.address, err = locateGateway(cfg)
	}
	if err != nil {
		return nil, err
	}
	if target.token, target.tokenSource, err = f.token(cfg); err != nil {
		return nil, err
	}
	target.roots, err = f.roots(cfg)
	return target, err
}

func parseGatewayURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.User != nil || u.RawQuery != "" || (u.Scheme != "https" && u.Scheme != "http"):
		return nil, usagef("--url must look like https://gateway.example.com:8443")
	case u.Scheme == "http" && !config.IsLoopback(u.Hostname()):
		return nil, usagef("--url would send the token in the clear; use https beyond loopback")
	case strings.Trim(u.Path, "/") == "":
		u.Path = "/mcp"
	}
	return u, nil
}

// locateGateway prefers the URL that the running gateway wrote, which has the
// real port, to the configured address.
func locateGateway(cfg *config.Config) (u *url.URL, address string, err error) {
	u = &url.URL{Scheme: "https", Host: cfg.Listen}
	if cfg.TLS.Mode == config.TLSOff {
		u.Scheme = "http"
	}
	if text, err := os.ReadFile(cfg.URLFile()); err == nil {
		if u, err = url.Parse(strings.TrimSpace(string(text))); err != nil || u.Host == "" {
			return nil, "", fmt.Errorf("%s does not hold a URL; restart the gateway", cfg.URLFile())
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, "", err
	}
	u.Path = "/mcp"
	switch host := u.Hostname(); {
	case u.Port() == "0":
		return nil, "", errGatewayNotRunning
	case host == "" || net.ParseIP(host).IsUnspecified():
		u.Host = net.JoinHostPort("127.0.0.1", u.Port())
	case !cfg.Serves(u.Host):
		// An address outside names still answers to the loopback names.
		address, u.Host = u.Host, net.JoinHostPort("localhost", u.Port())
	}
	return u, address, nil
}

var errGatewayNotRunning = errors.New("the gateway is not running; start it with 'toolgate serve'")

func (f *connectionFlags) token(cfg *config.Config) (token, source string, err error) {
	if f.tokenFile != "" {
		token, err = grant.ReadToken(f.tokenFile)
		if errors.Is(err, fs.ErrNotExist) { // the flag's value may be a token given by mistake
			err = errors.New("--token-file names no file; give the path of a file that holds the token")
		}
		return token, f.tokenFile, err
	}
	if token = strings.TrimSpace(os.Getenv("TOOLGATE_TOKEN")); token != "" && f.grant == "" {
		if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return "", "", errors.New("TOOLGATE_TOKEN must hold just the token: ASCII without spaces")
		}
		return token, "TOOLGATE_TOKEN", nil
	}
	if cfg == nil || len(cfg.GrantOrder) == 0 {
		return "", "", usagef("no declared grant to call as; pass --token-file FILE or set TOOLGATE_TOKEN")
	}
	return declaredGrantToken(cfg, cmp.Or(f.grant, cfg.GrantOrder[0]))
}

func declaredGrantToken(cfg *config.Config, name string) (token, source string, err error) {
	g := cfg.Grants[name]
	if g == nil {
		return "", "", fmt.Errorf("%s declares no grant %q; did you mean %q? For one made with 'grant create', pass --token-file or set TOOLGATE_TOKEN",
			cfg.Path, name, diag.Nearest(name, cfg.GrantOrder))
	}
	token, err = grant.ReadToken(g.TokenFile)
	if errors.Is(err, fs.ErrNotExist) && cfg.Store != nil {
		err = fmt.Errorf("grant %q has no token in %s; copy that file from the replica that first served the grant, or pass --token-file", name, g.TokenFile)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("grant %q has no token yet, so the gateway is not running with it; 'toolgate serve' creates %s", name, g.TokenFile)
	}
	return token, g.TokenFile, err
}

// roots are the system's, the gateway's own certificates and those of --ca-file.
func (f *connectionFlags) roots(cfg *config.Config) (*x509.CertPool, error) {
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if cfg != nil {
		for _, file := range []string{cfg.CAFile(), cfg.TLS.CertFile} {
			// Either may be absent. If it was needed, the handshake says so.
			if text, err := diag.ReadText(file); err == nil {
				roots.AppendCertsFromPEM(text)
			}
		}
	}
	if f.caFile == "" {
		return roots, nil
	}
	text, err := diag.ReadText(f.caFile)
	if err == nil && !roots.AppendCertsFromPEM(text) {
		err = fmt.Errorf("%s holds no PEM certificate; pass the gateway's ca.pem", f.caFile)
	}
	return roots, err
}
