package endpoint_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/toolgate-mcp/toolgate/host/internal/server"
)

// crashingServer is a legacy server with a grandchild. It notes its process group.
const crashingServer = `cut -d' ' -f5 /proc/$$/stat >> notes/groups
sleep 200 &
while read -r line; do
	id=${line#*'"id":"'}; id=${id%%'"'*}
	case $line in
	*'"name":"crash"'*) exit 3;;
	*'"name":"hold"'* | *notifications/*) ;;
	*) echo '{"jsonrpc":"2.0","id":"'$id'","result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"tools":[],"content":[]}}';;
	esac
done`

const stormGrants = 10 // several, so that one's back-off does not answer every call

func stormToken(grant int) string { return fmt.Sprintf("%040d", grant) }

func stormFolder(t *testing.T) string {
	files := map[string]string{"server.sh": crashingServer, "policy.json": `{"version": "1", "default": "allow"}`, "gateway.toml": `listen = "127.0.0.1:0"
tls.mode = "off"
upstreams.u = { command = ["sh", "server.sh"], write = ["notes"], policy = "policy.json", timeout = "1s", idle_timeout = "300ms" }
`}
	for grant := range stormGrants {
		files["gateway.toml"] += fmt.Sprintf("grants.g%d = { upstream = \"u\", token_file = \"%[1]d.token\" }\n", grant)
		files[fmt.Sprint(grant, ".token")] = stormToken(grant)
	}
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "notes"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// stormCall makes one call of either era, and returns what it read before it hung up.
func stormCall(client *http.Client, url string, grant int, random *rand.Rand) string {
	tool, timeout := []string{"crash", "hold", "hold", "run", "run", "run", "run", "run"}[random.IntN(8)], time.Minute
	if tool == "hold" || random.IntN(4) == 0 {
		timeout = time.Duration(random.IntN(20_000)) * time.Microsecond
	}
	header, meta := http.Header{"Authorization": {"Bearer " + stormToken(grant)}, "Content-Type": {"application/json"}}, ""
	if random.IntN(2) == 0 {
		header["Mcp-Protocol-Version"], header["Mcp-Method"], header["Mcp-Name"] = []string{"2026-07-28"}, []string{"tools/call"}, []string{tool}
		meta = `"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}`
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, url+"/mcp", // the URL is valid
		strings.NewReader(fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":%q,"_meta":{%s}}}`, tool, meta)))
	req.Header = header
	resp, err := client.Do(req)
	if err != nil {
		return "hung up"
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body) // hanging up may cut it
	return string(body)
}

// survivors are the live processes of these groups, and this process's children, zombies included.
func survivors(groups []string) (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat") // the pattern is valid
	for _, path := range paths {
		stat, _ := os.ReadFile(path) // it may just have ended
		fields := strings.Fields(string(stat[strings.LastIndex(string(stat), ")")+1:]))
		if len(fields) > 2 && (fields[1] == fmt.Sprint(os.Getpid()) || fields[0] != "Z" && slices.Contains(groups, fields[2])) {
			found = append(found, string(stat))
		}
	}
	return found
}

func TestDisconnectsAndCrashesLeaveNothingBehind(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("reads /proc")
	}
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	dir := stormFolder(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	s, err := server.Start(ctx, filepath.Join(dir, "gateway.toml"), "test", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx, t.Context()) }()
	defer func() {
		stop()
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	}()
	// Also while the gateway still runs, since stopping would hide what it hoards. Its
	// own loops may not have begun yet.
	const loops = "github.com/toolgate-mcp/toolgate/host/internal/server.(*Server)."
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction(loops+"Run"), goleak.IgnoreAnyFunction(loops+"watch"))

	client, outcomes := &http.Client{Transport: &http.Transport{}}, make([]string, 200)
	var callers sync.WaitGroup
	for grant := range stormGrants {
		callers.Go(func() {
			random := rand.New(rand.NewPCG(3, uint64(grant)))
			for i := grant; i < len(outcomes); i += stormGrants {
				outcomes[i] = stormCall(client, s.URL, grant, random)
			}
		})
	}
	callers.Wait()
	client.CloseIdleConnections()

	for _, kind := range []string{"hung up", "exit status 3", `"content":[]`, `"resultType"`} {
		if !strings.Contains(strings.Join(outcomes, "\n"), kind) {
			t.Errorf("no call ended with %s: %.2000q", kind, outcomes[:20])
		}
	}
	awaitNoSurvivors(t, dir)
}

func awaitNoSurvivors(t *testing.T, dir string) {
	groups, err := os.ReadFile(filepath.Join(dir, "notes", "groups"))
	if err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
		if left := survivors(strings.Fields(string(groups))); len(left) == 0 {
			return
		} else if time.Now().After(deadline) {
			t.Fatalf("processes are left: %q", left)
		}
	}
}
