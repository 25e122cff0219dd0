package harness

import (
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

// Issue runs "grant create" or "grant rotate", and returns a client with its token.
func (g *Gateway) Issue(args ...string) (c Client, token string) {
	g.T.Helper()
	var grant struct{ Token string }
	g.Run(append([]string{"grant", "--json"}, args...)...).Decode(&grant)
	c = g.WithToken(grant.Token)
	c.Request("ping", `{}`).Allowed()
	return c, grant.Token
}

// ShutOut asserts that the gateway ends the stream and then refuses the token.
func ShutOut(t *testing.T, c Client, stream func() Answer) {
	t.Helper()
	if err := stream().HasStatus(http.StatusOK).Err; os.IsTimeout(err) {
		t.Fatalf("the stream stayed open: %v", err)
	}
	c.Call("run", `{}`).HasStatus(http.StatusUnauthorized)
}

// Stored is all the bytes in the data folder, the gateway's log included.
func (g *Gateway) Stored() (all string) {
	assert.Must(g.T, filepath.WalkDir(g.Path("data"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path) // a temporary file may be gone by now
			all += string(data)
		}
		return err
	}))
	return all
}
