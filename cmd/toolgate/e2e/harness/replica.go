package harness

import (
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
)

// RedisServer is a real Redis on loopback that loses nothing when it is killed.
type RedisServer struct {
	t            *testing.T
	Dir, address string
	Process      *exec.Cmd
}

func (r *RedisServer) Start() {
	_, port, _ := net.SplitHostPort(r.address)
	r.Process = exec.Command(Need(r.t, "redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", r.Dir,
		"--save", "", "--appendonly", "yes", "--appendfsync", "always", "--requirepass", "redis-password")
	assert.Must(r.t, r.Process.Start())
	Eventually(r.t, "Redis listens", func() bool {
		conn, err := net.Dial("tcp", r.address)
		return err == nil && conn.Close() == nil
	})
}

func (r *RedisServer) Kill() { _, _ = r.Process.Process.Kill(), r.Process.Wait() }

// ServeReplicas starts gateways in folders of their own. Only the first has token
// files. With overHTTP, they share its upstream.
func ServeReplicas(t *testing.T, count int, s Setup) (*RedisServer, []*Gateway) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	assert.Must(t, err)
	redis := &RedisServer{t: t, Dir: t.TempDir(), address: free.Addr().String()}
	assert.Must(t, free.Close())
	redis.Start()
	t.Cleanup(redis.Kill)
	s.Tables += "\n[store]\nurl = \"redis://:${STORE_PASSWORD}@" + redis.address + "/0\""
	var replicas []*Gateway
	for range count {
		g := Prepare(t, s)
		g.Env = []string{"STORE_PASSWORD=redis-password"}
		if len(replicas) > 0 && s.OverHTTP {
			g.Write(Files{"gateway.toml": replicas[0].Read("gateway.toml")})
			g.ListenOn("127.0.0.1:0")
		}
		g.Start()
		replicas = append(replicas, g)
	}
	return redis, replicas
}

func (g *Gateway) DeclaredToken(grant string) string {
	return strings.TrimSpace(g.Read("data/" + grant + ".token"))
}
