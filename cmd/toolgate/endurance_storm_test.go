package main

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
)

// storm is every kind of trouble at once. Each call has a tag of its own, which the upstream echoes.
type storm struct {
	*gateway
	outcomes *tally
	tags     atomic.Int64
	clients  []client
}

// stallingServer never answers the tool "stall".
func stallingServer(t *testing.T) *httptest.Server {
	recorder := upstream{t.TempDir()}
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
	tables := adminTable + "[bounds]\nrequests_per_second = 0\n"
	for name, keys := range map[string]string{
		"crashing": upstream{t.TempDir()}.overStdio(t),
		"stalling": fmt.Sprintf("url = %q\ntimeout = \"300ms\"", stalling.URL),
	} {
		tables += fmt.Sprintf("[upstreams.%s]\npolicy = \"policy.json\"\n%s%s\n[grants.%[1]s]\nupstream = %[1]q\n", name, shared, keys)
	}
	s := &storm{gateway: serve(t, setup{upstream: shared, tables: tables}), outcomes: newTally()}
	admin := s.adminAs("admin")
	before := s.holdings(admin)

	load := newCrowd(t)
	s.startCalls(load)
	s.startTroubles(load)
	for round := range sized(3, 60) {
		s.reloadAndRevoke(round)
	}
	eventually(t, "each trouble has been met", func() bool {
		return s.outcomes.reached(sized(2, 10), "steady echoed", "crashing echoed", "crashed", "stalling echoed", "timed out", "vanished")
	})
	peak := s.holdings(admin)
	load.stop()

	var after holdings
	defer func() { t.Logf("%v\nbefore %+v\nloaded %+v\nafter  %+v", s.outcomes, before, peak, after) }()
	eventually(t, "the gateway holds what it began with", func() bool {
		for _, c := range s.clients {
			c.http.CloseIdleConnections()
		}
		stalling.CloseClientConnections() // the gateway may keep idle ones
		after = s.holdings(admin)
		return after.near(before)
	})
	s.run("audit", "verify").exits(0)
}

// kept notes a client, so that its connections are closed before the gateway is measured.
func (s *storm) kept(c client) client {
	s.clients = append(s.clients, c)
	return c
}

// echo makes a call whose reply must be its own arguments, or else an excused failure.
func (s *storm) echo(name string, c client, excused func(answer) bool) {
	tag := s.tags.Add(1)
	arguments := fmt.Sprintf(`{"tag":%d,"padding":%q}`, tag, strings.Repeat(fmt.Sprint(tag, " "), int(tag%500)))
	switch a := c.call("run", arguments); {
	case a.ok() && a.text == arguments && string(a.ID) == "1":
		s.outcomes.add(name + " echoed")
	case !a.ok() && excused(a):
		s.outcomes.add(name + " failed")
		time.Sleep(10 * time.Millisecond)
	case !s.t.Failed():
		s.t.Errorf("%s: call %d got %v", name, tag, a)
	}
}

func (s *storm) startCalls(load *crowd) {
	for _, c := range []client{s.as("alice"), s.as("alice").session(), s.as("bob").http1()} {
		s.kept(c)
		load.repeat(2, func() { s.echo("steady", c, func(answer) bool { return false }) })
	}
	for _, name := range []string{"crashing", "stalling"} {
		c := s.kept(s.as(name))
		load.repeat(2, func() { s.echo(name, c, func(a answer) bool { return a.Error != nil }) })
	}
}

func (s *storm) startTroubles(load *crowd) {
	crashing, stalling := s.kept(s.as("crashing")), s.kept(s.as("stalling"))
	fails := func(outcome, cause string, a answer) {
		if a.Error == nil {
			s.t.Errorf("want a JSON-RPC error, got %v", a)
		} else if strings.Contains(a.Error.Message, cause) {
			s.outcomes.add(outcome)
		}
	}
	load.repeat(1, func() {
		time.Sleep(400 * time.Millisecond)
		fails("crashed", "exit", crashing.call("run", `{"exit":true}`))
	})
	load.repeat(4, func() { fails("timed out", "300ms", stalling.call("stall", `{}`)) })

	for _, c := range []client{s.as("bob"), s.as("bob").http1()} {
		load.repeat(1, func() {
			s.echo("hasty", s.hasty(c), func(a answer) bool { return a.err != nil })
		})
		s.kept(c)
	}
	listener := s.kept(s.as("bob").http1().session())
	for _, c := range []client{stalling, s.kept(stalling.http1())} {
		load.repeat(1, func() {
			s.hasty(listener).listen()()
			if s.hasty(c).call("stall", `{}`).err != nil {
				s.outcomes.add("vanished")
			}
		})
	}
}

// hasty is a client that hangs up after up to 40 ms, wherever its request then is.
func (s *storm) hasty(c client) client {
	c.http = &http.Client{Transport: c.http.Transport, Timeout: time.Duration(1+s.tags.Add(1)%40) * time.Millisecond}
	return c
}

// reloadAndRevoke changes the policy, and revokes a grant that has calls and a stream open.
func (s *storm) reloadAndRevoke(round int) {
	name := fmt.Sprint("passing", round)
	c, _ := s.issue("create", name, "--upstream", "sandbox")
	stream, calls := s.kept(c).session().listen(), &crowd{}
	defer calls.stop()
	var revoked atomic.Bool
	calls.repeat(2, func() { s.echo("passing", c, func(answer) bool { return revoked.Load() }) })

	s.write(files{"policy.next": fmt.Sprintf(`{"version": "1", "default": "allow", "tools": {"secret": {"action": "deny", "reason": %q}}}`, name)})
	must(s.t, os.Rename(s.path("policy.next"), s.path("policy.json")))
	s.signal(syscall.SIGHUP)
	eventually(s.t, "the new policy applies", func() bool { return strings.Contains(c.call("secret", `{}`).text, name) })

	revoked.Store(true)
	s.run("grant", "revoke", name).exits(0)
	shutOut(s.t.(*testing.T), c, stream)
}

type holdings struct{ goroutines, descriptors, storeFiles, heapKiB, residentKiB int }

func (s *storm) holdings(admin adminAPI) holdings {
	metrics := admin.do("GET /metrics", "", http.StatusOK).body
	gauge := func(name string) int {
		_, rest, _ := strings.Cut(metrics, "\n"+name+" ")
		text, _, _ := strings.Cut(rest, "\n")
		value, err := strconv.ParseFloat(text, 64)
		must(s.t, err)
		return int(value)
	}
	h := holdings{goroutines: gauge("go_goroutines"), heapKiB: gauge("go_memstats_heap_alloc_bytes") >> 10, residentKiB: gauge("process_resident_memory_bytes") >> 10}
	links, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", s.process.Process.Pid))
	must(s.t, err)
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
		h.heapKiB <= before.heapKiB+4<<10 && (detectsRaces() || h.residentKiB <= before.residentKiB+24<<10)
}
