package main

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestServeNotifiesItsServiceManager(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(scratch, "notify") // t.TempDir is too long for a socket on macOS
	manager, err := net.ListenPacket("unixgram", socket)
	must(t, err)
	defer os.Remove(socket)
	defer manager.Close()
	must(t, manager.SetDeadline(time.Now().Add(patience)))
	next := func() string {
		text := make([]byte, 64)
		n, _, err := manager.ReadFrom(text)
		must(t, err)
		return string(text[:n])
	}

	g := prepare(t, setup{})
	g.env = []string{"NOTIFY_SOCKET=" + socket}
	g.start()
	equal(t, "the first state", next(), "READY=1")
	g.as("alice").at("/readyz").get().hasStatus(http.StatusOK)
	lacks(t, g.as("alice").session().call("run", `{"getenv": "NOTIFY_SOCKET"}`).allowed().text, socket)
	g.stop()
	equal(t, "the second state", next(), "STOPPING=1")
}

func TestServeOutlivesAMissingServiceManager(t *testing.T) {
	t.Parallel()
	g := prepare(t, setup{})
	g.env = []string{"NOTIFY_SOCKET=" + g.path("missing")}
	g.start()
	g.as("alice").session().call("run", `{}`).allowed()
	g.stop()
	contains(t, g.log(), "the service manager was not notified")
}
