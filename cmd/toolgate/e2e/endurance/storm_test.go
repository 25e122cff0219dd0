package endurance_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/assert"
	"github.com/toolgate-mcp/toolgate/cmd/toolgate/e2e/harness"
)

// storm is every kind of trouble at once. Each call has a tag of its own, which the upstream echoes.
type storm struct {
	*harness.Gateway
	outcomes *tally
	tags     atomic.Int64
	clients  []harness.Client
}

// stallingServer never answers the tool "stall".
func stallingServer(t *testing.T) *httptest.Server {
	recorder := harness.Upstream{Dir: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a cut body gets no answer
		if bytes.Contains(body, []byte(`"stall"`)) {
			<-r.Context().Done()
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		recorder.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestEnduranceOfEveryTroubleAtOnce(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	const shared = "isolation = \"shared\"\nidle_timeout = \"500ms\"\n"
	stalling := stallingServer(t)
	tables := harness.AdminTable + "[bounds]\nrequests_per_second = 0\n"
	for name, keys := range map[string]string{
		"crashing": harness.Upstream{Dir: t.TempDir()}.OverStdio(t),
		"stalling": fmt.Sprintf("url = %q\ntimeout = \"300ms\"", stalling.URL),
	} {
		tables += fmt.Sprintf("[upstreams.%s]\npolicy = \"policy.json\"\n%s%s\n[grants.%[1]s]\nupstream = %[1]q\n", name, shared, keys)
	}
	s := &storm{Gateway: harness.Serve(t, harness.Setup{Upstream: shared, Tables: tables}), outcomes: newTally()}
	admin := s.AdminAs("admin")
	before := s.holdings(admin)

	load := newCrowd(t)
	s.startCalls(load)
	s.startTroubles(load)
	for round := range sized(3, 60) {
		s.reloadAndRevoke(round)
	}
	harness.Eventually(t, "each trouble has been met", func() bool {
		return s.outcomes.reached(sized(2, 10), "steady echoed", "crashing echoed", "crashed", "stalling echoed", "timed out", "vanished")
	})
	peak := s.holdings(admin)
	load.stop()

	var after holdings
	defer func() { t.Logf("%v\nbefore %+v\nloaded %+v\nafter  %+v", s.outcomes, before, peak, after) }()
	harness.Eventually(t, "the gateway holds what it began with", func() bool {
		for _, c := range s.clients {
			c.HTTP.CloseIdleConnections()
		}
		stalling.CloseClientConnections() // the gateway may keep idle ones
		after = s.holdings(admin)
		return after.near(before)
	})
	s.Run("audit", "verify").Exits(0)
}

// kept notes a client, so that its connections are closed before the gateway is measured.
func (s *storm) kept(c harness.Client) harness.Client {
	s.clients = append(s.clients, c)
	return c
}

// echo makes a call whose reply must be its own arguments, or else an excused failure.
func (s *storm) echo(name string, c harness.Client, excused func(harness.Answer) bool) {
	tag := s.tags.Add(1)
	arguments := fmt.Sprintf(`{"tag":%d,"padding":%q}`, tag, strings.Repeat(fmt.Sprint(tag, " "), int(tag%500)))
	switch a := c.Call("run", arguments); {
	case a.OK() && a.Text == arguments && string(a.ID) == "1":
		s.outcomes.add(name + " echoed")
	case !a.OK() && excused(a):
		s.outcomes.add(name + " failed")
		time.Sleep(10 * time.Millisecond)
	case !s.T.Failed():
		s.T.Errorf("%s: call %d got %v", name, tag, a)
	}
}

func (s *storm) startCalls(load *crowd) {
	for _, c := range []harness.Client{s.As("alice"), s.As("alice").Session(), s.As("bob").HTTP1()} {
		s.kept(c)
		load.repeat(2, func() { s.echo("steady", c, func(harness.Answer) bool { return false }) })
	}
	for _, name := range []string{"crashing", "stalling"} {
		c := s.kept(s.As(name))
		load.repeat(2, func() { s.echo(name, c, func(a harness.Answer) bool { return a.Error != nil }) })
	}
}

func (s *storm) startTroubles(load *crowd) {
	crashing, stalling := s.kept(s.As("crashing")), s.kept(s.As("stalling"))
	fails := func(outcome, cause string, a harness.Answer) {
		if a.Error == nil {
			s.T.Errorf("want a JSON-RPC error, got %v", a)
		} else if strings.Contains(a.Error.Message, cause) {
			s.outcomes.add(outcome)
		}
	}
	load.repeat(1, func() {
		time.Sleep(400 * time.Millisecond)
		fails("crashed", "exit", crashing.Call("run", `{"exit":true}`))
	})
	load.repeat(4, func() { fails("timed out", "300ms", stalling.Call("stall", `{}`)) })

	for _, c := range []harness.Client{s.As("bob"), s.As("bob").HTTP1()} {
		load.repeat(1, func() {
			s.echo("hasty", s.hasty(c), func(a harness.Answer) bool { return a.Err != nil })
		})
		s.kept(c)
	}
	listener := s.kept(s.As("bob").HTTP1().Session())
	for _, c := range []harness.Client{stalling, s.kept(stalling.HTTP1())} {
		load.repeat(1, func() {
			s.hasty(listener).Listen()()
			if s.hasty(c).Call("stall", `{}`).Err != nil {
				s.outcomes.add("vanished")
			}
		})
	}
}

// hasty is a client that hangs up after up to 40 ms, wherever its request then is.
func (s *storm) hasty(c harness.Client) harness.Client {
	c.HTTP = &http.Client{Transport: c.HTTP.Transport, Timeout: time.Duration(1+s.tags.Add(1)%40) * time.Millisecond}
	return c
}

// reloadAndRevoke changes the policy, and revokes a grant that has calls and a stream open.
func (s *storm) reloadAndRevoke(round int) {
	name := fmt.Sprint("passing", round)
	c, _ := s.Issue("create", name, "--upstream", "sandbox")
	stream, calls := s.kept(c).Session().Listen(), &crowd{}
	defer calls.stop()
	var revoked atomic.Bool
	calls.repeat(2, func() { s.echo("passing", c, func(harness.Answer) bool { return revoked.Load() }) })

	s.Write(harness.Files{"policy.next": fmt.Sprintf(`{"version": "1", "default": "allow", "tools": {"secret": {"action": "deny", "reason": %q}}}`, name)})
	assert.Must(s.T, os.Rename(s.Path("policy.next"), s.Path("policy.json")))
	s.Signal(syscall.SIGHUP)
	harness.Eventually(s.T, "the new policy applies", func() bool { return strings.Contains(c.Call("secret", `{}`).Text, name) })

	revoked.Store(true)
	s.Run("grant", "revoke", name).Exits(0)
	harness.ShutOut(s.T.(*testing.T), c, stream)
}

type holdings struct{ goroutines, descriptors, storeFiles, heapKiB, residentKiB int }

func (s *storm) holdings(admin harness.AdminAPI) holdings {
	metrics := admin.Do("GET /metrics", "", http.StatusOK).Body
	gauge := func(name string) int {
		_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(text, 64)
		assert.Must(s.T, err)
		return int(value)
	}
	h := holdings{goroutines: gauge("go_goroutines"), heapKiB: gauge("go_memstats_heap_alloc_bytes") >> 10, residentKiB: gauge("process_resident_memory_bytes") >> 10}
	links, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.Process.Process.Pid))
	assert.Must(s.T, err)
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.Contains(target, "store.db") { // it may be closed by now
			h.storeFiles++
		} else {
			h.descriptors++
		}
	}
	return h
}

// near allows for SQLite's pool of connections, which fills on demand, and for code that has been paged in.
// The race detector never returns its own memory.
func (h holdings) near(before holdings) bool {
	return h.goroutines <= before.goroutines && h.descriptors <= before.descriptors && h.storeFiles <= 16 &&
		h.heapKiB <= before.heapKiB+4<<10 && (harness.DetectsRaces() || h.residentKiB <= before.residentKiB+24<<10)
}
