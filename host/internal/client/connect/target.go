package connect

import (
	"cmp"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/toolgate-mcp/toolgate/host/internal/config"
)

// Target is a grant and the way to its gateway. Paths are absolute.
type Target struct {
	Grant      string
	Server     string // what the client calls the server
	URL        string
	TokenFile  string // where the token is, or where to save it
	TokenSaved bool   // whether TokenFile is known to be the token's place
	CAFile     string // empty unless the local CA vouches for the URL
	Program    string // the toolgate binary
}

// Files are where a client finds its token and the CA's certificate. Either may be unknown.
type Files struct{ Token, CA string }

// NewTarget is the Target for a grant of the gateway at u.
func NewTarget(cfg *config.Config, u *url.URL, grant, upstream string, files Files) (t Target, err error) {
	t = Target{Grant: grant, Server: strings.ReplaceAll(cmp.Or(upstream, "toolgate"), ".", "-"), URL: u.String(), TokenSaved: files.Token != ""}
	if t.TokenFile, err = filepath.Abs(cmp.Or(files.Token, filepath.Join(cfg.DataDir, grant+".token"))); err != nil {
		return t, err
	}
	if caFile := cmp.Or(files.CA, CAFile(cfg, u)); caFile != "" {
		if t.CAFile, err = filepath.Abs(caFile); err != nil {
			return t, err
		}
	}
	t.Program, err = os.Executable()
	return t, err
}
