//go:build linux

package main

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate-mcp/toolgate/host"
)

// TestMain also plays the peers, and the helpers that the gateway starts from its own binary.
func TestMain(m *testing.M) {
	peers["client"] = runClient
	runPeer()
	if len(os.Args) > 1 && !strings.HasPrefix(os.Args[1], "-test.") {
		os.Exit(host.Main())
	}
	os.Exit(m.Run())
}

// BenchmarkCall serves each row in this process, with its client and its upstream in others.
// So the allocations, and what -cpuprofile and -memprofile show, are the gateway's alone.
func BenchmarkCall(b *testing.B) {
	r := &rig{dir: b.TempDir(), root: "../../.."}
	defer r.stopAll()
	check(b, r.startUpstreams())
	for _, row := range rows {
		if row.program != "" {
			continue
		}
		b.Run(row.name, func(b *testing.B) {
			s := &subject{row: row, address: freeAddress()}
			serve(b, r.gatewayFiles(s))
			makeCalls := startClient(b, s)
			makeCalls(2000)
			b.ReportAllocs()
			b.ResetTimer()
			before := cpuTime(os.Getpid())
			makeCalls(b.N)
			b.StopTimer()
			b.ReportMetric(float64((cpuTime(os.Getpid())-before).Microseconds())/float64(b.N), "cpu-µs/op")
		})
	}
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// serve runs the gateway until the benchmark ends.
func serve(b *testing.B, files map[string]string) {
	dir := b.TempDir()
	log, err := writeFiles(dir, files)
	check(b, err)
	args, stdout, stderr, ended := os.Args, os.Stdout, os.Stderr, make(chan int, 1)
	os.Args, os.Stdout, os.Stderr = []string{args[0], "serve", "--config", filepath.Join(dir, "gateway.toml")}, log, log
	go func() { ended <- host.Main() }()
	for !announced(dir) {
		if time.Sleep(2 * time.Millisecond); len(ended) > 0 {
			output, _ := os.ReadFile(log.Name())
			b.Fatalf("the gateway did not start:\n%s", output)
		}
	}
	b.Cleanup(func() {
		check(b, syscall.Kill(os.Getpid(), syscall.SIGTERM))
		<-ended
		os.Args, os.Stdout, os.Stderr = args, stdout, stderr
		check(b, log.Close())
	})
}

func startClient(b *testing.B, s *subject) (makeCalls func(n int)) {
	client := exec.CommandContext(b.Context(), self, "client", s.name, s.address)
	client.Stderr = b.Output()
	orders, err := client.StdinPipe()
	check(b, err)
	reports, err := client.StdoutPipe()
	check(b, err)
	check(b, client.Start())
	b.Cleanup(func() { _ = client.Wait() }) // the context has ended it
	return func(n int) {
		_, err := fmt.Fprintln(orders, n)
		check(b, err)
		_, err = fmt.Fscanln(reports, &n)
		check(b, err)
	}
}

// runClient makes as many calls as each line of its input says, and then repeats the line.
func runClient(args []string) error {
	s := &subject{row: rows[slices.IndexFunc(rows, func(r row) bool { return r.name == args[0] })], address: args[1], trust: new(tls.Config)}
	callers, err := s.connect()
	for orders := bufio.NewReader(os.Stdin); err == nil; {
		var n int64
		var made atomic.Int64
		if _, err = fmt.Fscanln(orders, &n); err == nil {
			_, err = s.drive(callers, func() bool { return made.Add(1) <= n })
		}
		if err == nil {
			fmt.Println(n)
		}
	}
	return err
}
