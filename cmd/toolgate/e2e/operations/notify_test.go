package operations_test

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

func TestServeNotifiesItsServiceManager(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "notify") // t.TempDir is too long for a socket on macOS
	assert.Must(t, err)
	defer os.RemoveAll(dir)
	socket := filepath.Join(dir, "notify")
	manager, err := net.ListenPacket("unixgram", socket)
	assert.Must(t, err)
	defer manager.Close()
	assert.Must(t, manager.SetDeadline(time.Now().Add(harness.Patience)))
	next := func() string {
		text := make([]byte, 64)
		n, _, err := manager.ReadFrom(text)
		assert.Must(t, err)
		return string(text[:n])
	}

	g := harness.Prepare(t, harness.Setup{})
	g.Env = []string{"NOTIFY_SOCKET=" + socket}
	g.Start()
	assert.Equal(t, "the first state", next(), "READY=1")
	g.As("alice").At("/readyz").Get().HasStatus(http.StatusOK)
	assert.Lacks(t, g.As("alice").Session().Call("run", `{"getenv": "NOTIFY_SOCKET"}`).Allowed().Text, socket)
	g.Stop()
	assert.Equal(t, "the second state", next(), "STOPPING=1")
}

func TestServeOutlivesAMissingServiceManager(t *testing.T) {
	t.Parallel()
	g := harness.Prepare(t, harness.Setup{})
	g.Env = []string{"NOTIFY_SOCKET=" + g.Path("missing")}
	g.Start()
	g.As("alice").Session().Call("run", `{}`).Allowed()
	g.Stop()
	assert.Contains(t, g.Log(), "the service manager was not notified")
}
